import shutil
from pathlib import Path

import pytest
from support import run_isolated


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="TF-Serving is not on the PATH"
)
def test_the_trials_on_the_real_tf_serving_pass():
    run_isolated(Path(__file__).with_name("tf_serving_trials.py"))
