import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from support import ROOT, build

from tfrl.distributed.weights import WeightWatcher


def isolation():
    """A command prefix that leaves only loopback, if this user may make a network namespace."""
    for options in ("-n", "-rn"):
        prefix = ["unshare", options, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if shutil.which("unshare") and subprocess.run([*prefix, "true"]).returncode == 0:
            return prefix
    return []


def test_the_ray_trials_pass():
    trials = Path(__file__).with_name("ray_trials.py")
    command = [*isolation(), sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", trials]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-6000:]


def test_weights_get_a_new_version_only_when_they_change():
    model = build("ppo")[0].agent.policy
    watcher = WeightWatcher(model)
    changes = [watcher.refresh(), watcher.refresh()]
    model.set_weights([np.ones_like(x) for x in model.get_weights()])
    assert [*changes, watcher.refresh(), watcher.version] == [True, False, True, 2]
