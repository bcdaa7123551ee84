"""What the training loop needs of an algorithm."""

from typing import Any, Protocol

import numpy as np

from tfrl.compiling.compiler import Compiler
from tfrl.core import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.policy import PolicyModel


class Agent(Protocol):
    """An agent knows nothing of environments, files, sinks or the network.

    The loop calls `request`, collects that experience with `policy.explore`, calls `learn`, and
    repeats. A resume restores `state` before the first `request`.
    """

    @property
    def policy(self) -> PolicyModel:
        """The model that acts, and that is exported."""
        ...

    def __init__(
        self, spec: EnvSpec, options: Any, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        """Take all randomness after initialisation from `rng`, which checkpoints save."""

    def request(self, step: int, total_steps: int) -> Request:
        """Move the schedules to this point of the run, and say what experience is wanted."""
        ...

    def learn(self, rollout: Rollout) -> dict[str, float]:
        """Update, and return metrics by their TensorBoard tags."""
        ...

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds, by name.

        A part has Keras `variables`, or has `get_state` and `set_state` for a dict of arrays.
        """
        ...
