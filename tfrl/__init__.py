"""Deep reinforcement learning on TensorFlow 2 and Keras 3, from training to serving.

The names in `__all__` are the public API, with those of `tfrl.algorithm` for writing a new
algorithm. They load on first use, so importing tfrl is quick and does not start TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfrl.api import (
        compare,
        estimate,
        evaluate,
        export,
        label,
        load,
        record,
        resume,
        sweep,
        train,
        trust,
    )
    from tfrl.core.errors import InputError, RunError
    from tfrl.core.policy import Player, Policy
    from tfrl.datasets.episode_log import LoggingPlayer
    from tfrl.evaluation.results import Evaluation
    from tfrl.runs.progress import Progress
    from tfrl.serving.client import Client
    from tfrl.training.lifecycle import Training

__version__ = "0.3.0"
__all__ = [
    "Client",
    "Evaluation",
    "InputError",
    "LoggingPlayer",
    "Player",
    "Policy",
    "Progress",
    "RunError",
    "Training",
    "compare",
    "estimate",
    "evaluate",
    "export",
    "label",
    "load",
    "record",
    "resume",
    "sweep",
    "train",
    "trust",
]

_HOMES = {
    "Client": "serving.client",
    "Evaluation": "evaluation.results",
    "InputError": "core.errors",
    "LoggingPlayer": "datasets.episode_log",
    "Player": "core.policy",
    "Policy": "core.policy",
    "Progress": "runs.progress",
    "RunError": "core.errors",
    "Training": "training.lifecycle",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tfrl' has no attribute '{name}'")
    return getattr(importlib.import_module(f"tfrl.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
