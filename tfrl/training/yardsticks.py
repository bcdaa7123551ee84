"""Whether a policy is worth having: beside its limits, the user's rule and a constant action."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec, score_text
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import against_baseline
from tfrl.evaluation.contestants import Constant
from tfrl.evaluation.results import Evaluation, difference
from tfrl.options.run import RunOptions
from tfrl.runs.progress import Finding

_MOST_CONSTANTS, _SCREENING_EPISODES = 5, 2


class Yardsticks:
    """`play` gives any contestant the first so many episodes of evaluation."""

    def __init__(
        self,
        spec: EnvSpec,
        options: RunOptions,
        baseline_result: Evaluation | None,
        play: Callable[..., Evaluation | None],
    ) -> None:
        self._spec, self._options, self._play = spec, options, play
        self._baseline_result = baseline_result

    def compare(self, result: Evaluation) -> dict[str, Any] | None:
        """With the baseline, as `--json` has it."""
        if not (theirs := self._baseline_result):
            return None
        result, theirs = result.first(len(theirs.returns)), theirs.first(len(result.returns))
        facts = {"name": self._options.baseline, "mean_return": theirs.mean_return}
        measures = {"info": theirs.info, "policy_info": result.info}
        return facts | {"episodes": len(result.returns)} | difference(result, theirs) | measures

    def behind_baseline(self, comparison: dict[str, Any] | None) -> Iterator[Finding]:
        """A rival that breaks a limit is not held against the policy."""
        theirs = self._baseline_result
        if theirs and comparison and comparison["difference"] < 0 and self._is_allowed(theirs):
            is_clear = comparison["high"] is not None and comparison["high"] < 0
            verdict = "is behind" if is_clear else "may be behind"
            message = f"The policy {verdict} the baseline. {against_baseline(comparison)}"
            yield Finding("below_baseline", message)

    def behind_constant(self, latest: Evaluation, best_score: float) -> Iterator[Finding]:
        if self._spec.game or self._options.best_tag != "eval/return_mean":
            return
        constant = self._likeliest_constant(latest)
        theirs = self._played(constant, len(latest.returns), latest) if constant else None
        if constant and theirs and theirs.mean_return >= best_score and self._is_allowed(theirs):
            yield Finding(
                "no_better_than_constant",
                f"The policy is no better than a constant action. It scores "
                f"{score_text(best_score)}, and always taking {constant.action.tolist()} scores "
                f"{score_text(theirs.mean_return)}.",
            )

    def _is_allowed(self, result: Evaluation) -> bool:
        limits, means = self._options.limits, result.info
        return all(x.sign * (means.get(x.key, np.nan) - x.bound) <= 0 for x in limits)

    def _likeliest_constant(self, result: Evaluation) -> Constant | None:
        """The best in a few episodes, unless even that is far behind."""
        own, gaps = result.returns[:_SCREENING_EPISODES], {}
        for constant in _constants(self._spec):
            if screened := self._played(constant, len(own), result):
                gaps[constant] = screened.mean_return - np.mean(own)
        best = max(gaps, key=gaps.__getitem__, default=None)
        return best if best and gaps[best] >= -np.ptp(result.returns) else None

    def _played(self, constant: Constant, episodes: int, result: Evaluation) -> Evaluation | None:
        try:
            played = self._play(constant, episodes, max_steps=2 * max(result.lengths))
        except (
            InputError,
            RunError,
        ):  # An environment may refuse an action that the policy avoids.
            return None
        return played if played and not played.cut else None


def tags_of(comparison: dict[str, Any]) -> dict[str, float]:
    tags = {x: comparison[x] for x in ("mean_return", "difference", "low", "high")}
    tags |= {f"info/{key}": x for key, x in comparison["info"].items()}
    return {f"eval/baseline/{tag}": x for tag, x in tags.items() if x is not None}


def _constants(spec: EnvSpec) -> list[Constant]:
    leaf = spec.action
    if spec.action_parts or (leaf.shape and spec.leaf(MASK)):
        return []
    low, high = leaf.bounds()
    with np.errstate(invalid="ignore"):
        candidates = np.array([low, np.clip(0, low, high), (low + high) / 2, high])
    if leaf.kind == "discrete":
        candidates = np.linspace(low, high, _MOST_CONSTANTS).round()
    candidates = np.unique(candidates[np.isfinite(candidates).all(axis=1)], axis=0)
    actions = candidates.astype(leaf.dtype).reshape(-1, *leaf.shape)
    return [Constant(np.asarray(x)) for x in actions if not leaf.outside(x.reshape(1, -1)).any()]
