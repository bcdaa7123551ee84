"""Goals, by Gymnasium-Robotics' convention."""

from typing import Any

import numpy as np

from tfrl.core import EnvSpec, Goals
from tfrl.envs.returned import blamed_on
from tfrl.errors import InputError

_KEYS = ("achieved_goal", "desired_goal")


def has_goals(env: Any, spec: EnvSpec) -> bool:
    paths = [leaf.path for leaf in spec.inputs]
    return all([key] in paths for key in _KEYS) and env.has_wrapper_attr("compute_reward")


def goals_of(name: str, env: Any, spec: EnvSpec) -> Goals:
    """A step's `info` is not kept, so the environment's functions get an empty one for each row."""

    def batched(method: str) -> Any:
        def call(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
            with blamed_on(name):
                infos = np.full(len(achieved), {}, object)
                result = np.asarray(env.get_wrapper_attr(method)(achieved, desired, infos))
            # Gymnasium-Robotics' own tasks never terminate, and say so once for the batch.
            is_never = method == "compute_terminated" and not result.any()
            if result.size != len(achieved) and not is_never:
                raise InputError(
                    f"{name}'s {method} gave the shape {result.shape} for {len(achieved)} goals. "
                    "--hindsight needs one value for each: work along the last axis."
                )
            return result.ravel()

        return call if env.has_wrapper_attr(method) else None

    achieved, desired = (next(x for x in spec.inputs if x.path == [key]) for key in _KEYS)
    goals = Goals(
        achieved.name, desired.name, batched("compute_reward"), batched("compute_terminated")
    )
    trial = np.zeros((3, *achieved.shape), achieved.dtype)
    goals.reward(trial, trial)
    return goals
