"""Fitting a recipe to the user's budget, and to how slow their simulator is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.envs.pace import MOST_PROCESSES, SLOW_STEP, Pace, pace_of
from tfrl.options.base import validate
from tfrl.options.run import RunOptions

Values = dict[str, Any]
MOST_EXTENSION, TIMED_EVAL_SHARE = 4, 0.15
_STEPS_FOR_GROUPS = 150_000
_MOST_REUSE, _LEAST_GAMMA = 8, 0.97
_TRAINING_SHARE, _TRIAL_SHARE = 0.6, 0.15
_ELSEWHERE = ("workers", "ray", "store", "logs")


@dataclass(frozen=True)
class Plan:
    """Without --minutes, only the number of processes depends on the pace. No result does."""

    steps: float
    seconds: float
    """Each is infinite unless the user gave it."""
    pace: Pace
    processes: int

    @classmethod
    def of(cls, chosen: Mapping[str, Any], env: EnvConfig, spec: EnvSpec | None) -> "Plan":
        given = {x: chosen[x] for x in ("steps", "minutes", "env_processes") if x in chosen}
        # With a data set named, no count of steps is refused here.
        run = validate(RunOptions, given | {"demonstrations": "any"})
        steps = math.inf if "steps" not in given or run.steps is None else run.steps
        pace = Pace()
        if spec and all(chosen.get(x) in (None, "none", 0, "0") for x in _ELSEWHERE):
            pace = pace_of(env, spec, "env_processes" not in given)
        processes = run.env_processes or pace.processes
        return cls(steps, 60 * (run.minutes or math.inf), pace, processes)

    def steps_with(self, envs: int, share: float = _TRAINING_SHARE) -> float:
        """How many steps the budget holds, at most, if so many environments step together."""
        at_once = max(1, min(envs, self.processes))
        return min(self.steps, share * self.seconds * at_once / max(self.pace.seconds, 1e-9))

    @property
    def trial_steps(self) -> float:
        return min(self.steps / 4, self.steps_with(2, _TRIAL_SHARE))

    @property
    def suits_groups(self) -> bool:
        """With fewer steps, replay gains more than taking the luck out does."""
        return self.steps_with(MOST_PROCESSES) >= _STEPS_FOR_GROUPS

    def bounds(self, chosen: Mapping[str, Any], has_limits: bool) -> Values:
        """How far the run may go on by itself, or else what evaluation may take of its budget."""
        if self.steps == self.seconds == math.inf:
            return {"extend": MOST_EXTENSION}
        if chosen.keys() & {"eval_every", "eval_episodes"}:
            return {}
        share = TIMED_EVAL_SHARE if self.seconds < math.inf else 0.5
        return {"eval_share": share * (1 + has_limits)}

    def fitted(self, options: Values, envs: int, may_reuse: bool) -> tuple[Values, str]:
        """What to change in a preset's options, and what to say of it."""
        steps, changes = max(1, self.steps_with(envs)), dict[str, Any]()
        shortage = options.get("steps", 0) / steps
        if "warmup_steps" in options and steps < math.inf:
            changes["warmup_steps"] = min(options["warmup_steps"], int(steps / 10))
        said = self._of_pace(options.get("steps"), envs)
        if may_reuse and shortage >= 1.5:
            changes |= _for_few_steps(options, shortage)
            said += " The budget holds few steps, so it learns more from each." * bool(changes)
        if "rollout_steps" in options and self.seconds < math.inf:  # A rollout cannot be cut short.
            length = (options | changes)["rollout_steps"]
            changes["rollout_steps"] = max(1, int(min(length, steps / (20 * envs))))
        if (count := min(self.pace.processes, envs)) > 1:
            changes["env_processes"] = count
        return changes, said

    def _of_pace(self, usual_steps: int | None, envs: int) -> str:
        if self.pace.seconds < SLOW_STEP:
            return ""
        said = f" A step takes {1000 * self.pace.seconds:,.0f} ms"
        if (count := min(self.pace.processes, envs)) > 1:
            said += f", so {count} processes share the environments (--env-processes 0 stops that)"
        said = f"{said}. {self.pace.obstacle}".rstrip()
        steps = self.steps if self.steps < math.inf else usual_steps or 0
        seconds = steps * self.pace.seconds / max(1, min(self.processes, envs))
        if self.seconds == math.inf and seconds > 300:
            said += f" The steps will take {timedelta(seconds=round(seconds))} or more."
            said += " --minutes sets a limit, and fits the recipe to it."
        return said


def _for_few_steps(options: Values, shortage: float) -> Values:
    """Towards as many updates as the whole recipe makes."""
    if "epochs" in options:
        parts, epochs = (4, 5 / 3) if shortage >= 4 else (2, 4 / 3)
        smaller = {x: max(1, options[x] // parts) for x in ("rollout_steps", "batch_size")}
        return smaller | {"epochs": round(options["epochs"] * epochs)}
    if "updates_per_step" not in options:
        return {}
    changes = {"updates_per_step": options["updates_per_step"] * min(shortage, _MOST_REUSE)}
    if options.get("gamma", 0) > _LEAST_GAMMA:
        # Far rewards take many steps to tell from noise, and there are none to spare for roaming.
        changes |= {
            "gamma": max(_LEAST_GAMMA, 1 - (1 - options["gamma"]) * shortage**1.5),
            "n_step": max(1, round(options["n_step"] / shortage**1.5)),
            "tau": options["tau"] / min(shortage, 3),
        }
        for name in options.keys() & {"sticky_noise", "epsilon_start"}:
            changes[name] = options[name] / shortage
    return {name: round(x, 3) for name, x in changes.items()}
