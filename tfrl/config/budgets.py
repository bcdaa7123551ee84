"""Fitting a recipe to the user's budget, and to how slow their simulator is."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import permutations
from typing import Any

from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.envs.pace import MOST_PROCESSES, SLOW_STEP, Pace, pace_of
from tfrl.options.base import validate
from tfrl.options.run import RunOptions
from tfrl.system.activity import activity

Values = dict[str, Any]
_MOST_EXTENSION, _EVAL_SHARE_OF_TIME, _EVAL_SHARE_OF_STEPS = 4, 0.15, 0.5
_STEPS_FOR_GROUPS, _STEPS_TO_BEAT_REPLAY = 50_000, 150_000
_MOST_REUSE, _LEAST_GAMMA = 8, 0.97
_TRAINING_SHARE, _TRIAL_SHARE = 0.8, 0.2
_ELSEWHERE, _TAUGHT = {"workers", "ray", "store", "logs"}, {"demonstrations", "init_from"}
_EVALUATION, _UNSET = {"eval_every", "eval_episodes"}, (None, "none", 0, "0")


@dataclass(frozen=True)
class Plan:
    """Without --minutes, only the number of processes depends on the pace. No result does."""

    steps: float
    seconds: float
    """Each is infinite unless the user gave it."""
    pace: Pace
    processes: int
    is_fresh: bool

    @classmethod
    def of(cls, chosen: Mapping[str, Any], env: EnvConfig, spec: EnvSpec | None) -> "Plan":
        given = {x: chosen[x] for x in ("steps", "minutes", "env_processes") if x in chosen}
        # With a data set named, no count of steps is refused here.
        run = validate(RunOptions, given | {"demonstrations": "any"})
        # No steps at all are for imitation alone.
        steps = run.steps if "steps" in given and run.steps else math.inf
        named, pace = {name for name, x in chosen.items() if x not in _UNSET}, Pace()
        # A single instance may be a real machine, which a taught policy would not move at random.
        is_spared = env.single_instance and (not run.minutes or named & _TAUGHT)
        is_settled = "env_processes" in given and not run.minutes  # The pace would change nothing.
        if spec and not (is_spared or is_settled or named & _ELSEWHERE):
            with activity(f"timing a step of {env.id}"):
                pace = pace_of(env, spec, not ("env_processes" in given or "eval_env" in named))
        processes = run.env_processes or pace.processes
        return cls(steps, 60 * (run.minutes or math.inf), pace, processes, not named & _TAUGHT)

    def steps_with(self, envs: int, share: float = _TRAINING_SHARE) -> float:
        """How many steps the budget holds, at most, if so many environments step together."""
        at_once = max(1, min(envs, self.processes))
        # Rounded up coarsely, so that the same command gets the same options.
        seconds = 2.0 ** math.ceil(math.log2(max(self.pace.seconds, 1e-9)))
        return min(self.steps, share * self.seconds * at_once / seconds)

    @property
    def trial_steps(self) -> float:
        return min(self.steps / 4, self.steps_with(2, _TRIAL_SHARE))

    def suits_groups(self, may_replay: bool) -> bool:
        """An update of groups takes whole episodes, so few steps leave too few updates."""
        least = _STEPS_TO_BEAT_REPLAY if may_replay else _STEPS_FOR_GROUPS
        return self.steps_with(MOST_PROCESSES) >= least

    def fitted(self, options: Values, envs: int, may_reuse: bool) -> tuple[Values, str]:
        """What to change in a preset's options, and what to say of it."""
        steps, changes = max(1, self.steps_with(envs)), dict[str, Any]()
        shortage = options.get("steps", 0) / steps
        if "warmup_steps" in options and steps < math.inf:
            changes["warmup_steps"] = min(options["warmup_steps"], int(steps / 10))
        said = self._of_pace(options.get("steps"), envs)
        if may_reuse and self.is_fresh and shortage >= 1.5:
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


def replaced_budget(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> Values:
    """A budget of a new kind lifts the earlier one, which would end the run too soon."""
    return {
        old: "none"
        for new, old in permutations(("steps", "minutes"))
        if given.get(new) not in _UNSET and earlier.get(new) in _UNSET and old not in given
    }


def bounds_for(values: Mapping[str, Any], given: Collection[str], is_new: bool = False) -> Values:
    """How far a run may go on by itself, or what evaluation may take, once these are `given`.

    Unless the run `is_new`, its `values` have the earlier bounds.
    """
    has_budget, sets_evaluation = {"steps", "minutes"} & {*given}, _EVALUATION & {*given}
    if not has_budget:
        extension = {"extend": _MOST_EXTENSION} if is_new else {}
        return extension | ({"eval_share": "none"} if sets_evaluation else {})
    was_set_by_hand = values.get("eval_share") in _UNSET and values.get("extend", 1) == 1
    if sets_evaluation or (was_set_by_hand and not is_new):
        return {"extend": 1, "eval_share": "none"}
    share = _EVAL_SHARE_OF_STEPS if values.get("minutes") in _UNSET else _EVAL_SHARE_OF_TIME
    has_limits = bool(values.get("at_most") or values.get("at_least"))
    return {"extend": 1, "eval_share": share * (1 + has_limits)}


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
