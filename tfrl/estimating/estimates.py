"""`tfrl estimate`: each policy's return, by the estimator that the logs support best."""

import inspect
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.array_spec import MEMORY
from tfrl.core.env_spec import EnvSpec, Observations, batch_size, score_text
from tfrl.core.errors import InputError
from tfrl.datasets.reading import read_logs
from tfrl.estimating.fitted_q import MAX_NUMBERS, FittedQ
from tfrl.estimating.importance import importance_estimate
from tfrl.estimating.logged import Estimate, Logged
from tfrl.evaluation.contestants import Contestant, Function, Trained
from tfrl.options.commands import EstimateOptions


def estimate_all(
    path: Path, policies: list[tuple[str, Contestant]], options: EstimateOptions
) -> dict[str, Any]:
    estimators: dict[str, Estimator] = {}
    rows = []
    for name, policy in policies:
        spec = policy.policies[0].spec if isinstance(policy, Trained) else None
        is_plain = isinstance(policy, Function) and not inspect.isclass(policy.source)
        if not is_plain and (not spec or spec.leaf(MEMORY) or spec.game):
            raise InputError(f"{name} has a memory or plays a game, so logs cannot judge it.")
        if (key := json.dumps(spec and spec.to_json())) not in estimators:
            estimators[key] = Estimator(_read(path, name, spec, options), options.max_episode_steps)
        estimator = estimators[key]
        policy.begin()
        found = estimator(partial(_act, policy, estimator.logs.spec))
        row = {"policy": name, **found._asdict(), "reliable": found.reason is None}
        rows.append({key: x for key, x in row.items() if x is not None})
    logs = estimator.logs
    logged = float(logs.returns[logs.whole].mean())
    return {"logged": logged, "episodes": len(logs.whole), "policies": rows}


class Estimator:
    def __init__(self, logs: Logged, limit: int | None) -> None:
        if limit and limit < logs.lengths.max():
            raise InputError(
                f"The logs have an episode of {logs.lengths.max():,} steps. Raise "
                "--max-episode-steps."
            )
        self.logs = logs
        self._size = sum(x.size for x in (*logs.spec.inputs, logs.spec.action))
        is_table = len(np.unique(logs.before)) < 0.1 * len(logs.before)
        self._fitted_q = FittedQ(logs, limit) if self._size <= MAX_NUMBERS or is_table else None

    def __call__(self, policy: Any) -> Estimate:
        choices = self.logs.actions_of(policy, self.logs.states)
        weighted = importance_estimate(self.logs, choices)
        if self._fitted_q is None:
            returns = self.logs.returns[self.logs.whole]
            reason = (
                f"A step has {self._size:,} numbers, and with over {MAX_NUMBERS} the logs cannot "
                "cover them. Log probabilities and short episodes, or use fewer features."
            )
            mean, low, high = map(float, (returns.mean(), returns.min(), returns.max()))
            return weighted or Estimate(mean, low, high, "the logs' own returns", reason)
        fitted = self._fitted_q(policy, choices)
        if weighted is None:
            return fitted
        # Weights need no Markov state, so where the two disagree, it is they that are right.
        is_within = weighted.low <= fitted.estimate <= weighted.high
        is_narrower = fitted.high - fitted.low < weighted.high - weighted.low
        return fitted if fitted.reason is None and is_within and is_narrower else weighted


def _act(policy: Any, spec: EnvSpec, states: Observations) -> Any:
    if isinstance(policy, Function):
        return policy.act(spec, states, [""] * batch_size(states))
    return policy.policies[0].act(states)


def _read(path: Path, name: str, spec: EnvSpec | None, options: EstimateOptions) -> Logged:
    try:
        return Logged(*read_logs(path, spec, options.column), options.gamma)
    except InputError as error:
        if spec is None or not any(x in str(error) for x in ("environment", "its space")):
            raise
        raise InputError(
            f"{name} is for other spaces than the logs: {spec.summary()}. {error}"
        ) from None


def text(result: dict[str, Any]) -> str:
    lines = [f"The {result['episodes']:,} logged episodes score {score_text(result['logged'])}."]
    for row in result["policies"]:
        value, low, high = (score_text(row[key]) for key in ("estimate", "low", "high"))
        found = f"{value} (90% interval: {low} to {high}), by {row['method']}."
        lines.append(
            f"{row['policy']}: " + (found if row["reliable"] else f"cannot tell. {row['reason']}")
        )
    return "\n".join(lines)
