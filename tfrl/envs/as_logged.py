"""An environment as its CSV log showed it: a row of numbers in, and a row of numbers out."""

from dataclasses import replace

import numpy as np

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import Actions, EnvSpec, Observations
from tfrl.core.errors import InputError
from tfrl.envs.batch import BatchWrapper, EnvBatch, Step


class AsLogged(BatchWrapper):
    def __init__(self, name: str, envs: EnvBatch, logged: EnvSpec) -> None:
        super().__init__(envs)
        self._own = envs.spec
        self.spec = replace(
            logged, time_limit=envs.spec.time_limit, capabilities=envs.spec.capabilities
        )
        if not _can_show(envs.spec, logged):
            envs.close()
            raise InputError(
                f"The logs had {logged.summary()}, but {name} has {envs.spec.summary()}. Use the "
                "environment that they came from."
            )

    def reset(self, seeds: np.ndarray) -> Observations:
        return self._shown(self._envs.reset(seeds), self.size)

    def step(self, actions: Actions, active: np.ndarray | None = None) -> Step:
        own, row, parts = self._own, actions.reshape(self.size, -1), {}
        for leaf in own.actions:
            values, row = row[:, : leaf.size].clip(*leaf.bounds()), row[:, leaf.size :]
            values = values if np.dtype(leaf.dtype).kind == "f" else values.round()
            parts[leaf.name] = values.astype(leaf.dtype).reshape(self.size, *leaf.shape)
        step = self._envs.step(parts if own.action_parts else parts["action"], active)
        last = {index: self._shown(x) for index, x in step.last_observations.items()}
        return step._replace(
            observations=self._shown(step.observations, self.size), last_observations=last
        )

    def _shown(self, leaves: Observations, *batch: int) -> Observations:
        parts = [np.reshape(leaves[x.name], (*batch, x.size)) for x in self._own.inputs]
        row = {"observation": np.concatenate(parts, axis=-1, dtype=np.float32)}
        return row | ({MASK: leaves[MASK]} if self.spec.leaf(MASK) else {})


def _can_show(own: EnvSpec, logged: EnvSpec) -> bool:
    sizes = [(sum(x.size for x in spec.inputs), spec.action.size) for spec in (own, logged)]
    if sizes[0] != sizes[1] or logged.inputs[0].labels or logged.action.labels:
        return False
    if own.action.kind == "discrete" and not own.action.shape:
        return (
            logged.action.kind == "discrete"
            and not own.action.outside(np.array(logged.action.bounds())).any()
        )
    return True
