from pathlib import Path

import numpy as np
from support import build, run_isolated

from tfrl.distributed.weights import WeightWatcher


def test_the_ray_trials_pass():
    run_isolated(Path(__file__).with_name("ray_trials.py"))


def test_weights_get_a_new_version_only_when_they_change():
    model = build("ppo")[0].agent.policy
    watcher = WeightWatcher(model)
    changes = [watcher.refresh(), watcher.refresh()]
    model.set_weights([np.ones_like(x) for x in model.get_weights()])
    assert [*changes, watcher.refresh(), watcher.version] == [True, False, True, 2]
