"""The options of a run that do not depend on the agent."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tfrl.core.errors import flag
from tfrl.core.limits import MAX_EPISODES, MAX_PROCESSES
from tfrl.core.measures import SUCCESS, Limit
from tfrl.options.base import (
    Count,
    Options,
    Positive,
    PositiveCount,
    Processes,
    Repeats,
    Tag,
    option,
    unmet,
)
from tfrl.options.env import parse_env_args, storable
from tfrl.system import imports

_FIRST_EVALUATION, _LONGEST_EVAL_GAP = 2**13, 2**19


def _columns(value: Any) -> Any:
    if isinstance(value, dict):
        return [f"{k}={x if isinstance(x, str) else ','.join(x)}" for k, x in value.items()]
    return [value] if isinstance(value, str) else value


def _policy_name(value: Any) -> str:
    path = value if isinstance(value, os.PathLike) else getattr(value, "path", None)
    return os.fspath(path) if path else imports.name_of(value)


ColumnNames = Annotated[
    list[str],
    BeforeValidator(_columns),
    Field(description="A CSV's column for a role: reward=profit, observation=a,b; repeatable."),
    Tag.FIXED,
]


Limits = Annotated[dict[str, float], BeforeValidator(parse_env_args), Tag.FIXED]


class RunOptions(Options):
    """Run"""

    steps: Count | None = option(
        200_000, "Total agent steps over all environments. The last rollout is finished."
    )
    minutes: Positive | None = option(
        None,
        "Wall-clock time, with start-up and evaluation; schedules follow it. Alone, it lifts the "
        "step limit.",
    )
    extend: Annotated[PositiveCount, Field(le=64)] = option(
        1,
        "While the run still improves, double its steps, up to this multiple. It is 4 if you give "
        "neither --steps nor --minutes.",
    )
    seed: Count | None = option(
        None, "Without it, one is drawn and recorded.", Tag.FIXED, Tag.INCIDENTAL
    )
    stop_at: float | None = option(
        None, "Stop once the mean return of the last 20 training episodes reaches this."
    )
    init_from: str | None = option(
        None,
        "Start from this run's or SavedModel's weights, and its network's options.",
        Tag.FIXED,
    )
    demonstrations: str | None = option(
        None,
        "First imitate this Minari data set or CSV log. With --steps 0, do only that.",
        Tag.FIXED,
    )
    logs: str | None = option(
        None, "Learn from this CSV log or Minari data set alone. --steps counts updates.", Tag.FIXED
    )
    column: ColumnNames = []
    holdout: Annotated[float, Field(ge=0, le=0.9)] | None = option(
        None,
        "The share of --logs that is kept for `estimate`. By default 0.25.",
        Tag.FIXED,
        Tag.NETWORK,
    )
    holdout_key: Count | None = option(
        None,
        "It chooses those episodes. By default, it follows from the logs.",
        Tag.FIXED,
        Tag.NETWORK,
    )
    imitation_updates: PositiveCount = option(6000, "Gradient steps of that imitation.", Tag.FIXED)
    hold_steps: Count = option(10_000, "After it, steps in which only the critic learns.")
    imitation_steps: Count = option(50_000, "Then, steps over which imitation fades from the loss.")
    checkpoint_every: Count = option(
        50_000, "Steps between checkpoints; 0: first and last only.", Tag.INCIDENTAL
    )
    keep_checkpoints: Annotated[PositiveCount, Field(ge=2)] = option(
        2, "How many checkpoints to keep, besides the best.", Tag.INCIDENTAL
    )
    save_replay: bool = option(True, "Put the replay memory in checkpoints.", Tag.INCIDENTAL)
    eval_every: Count | None = option(
        None,
        "Steps between evaluations; 0 turns them off. By default the gap grows with the run.",
        Tag.INCIDENTAL,
    )
    eval_episodes: Annotated[PositiveCount, Field(le=MAX_EPISODES)] = option(
        10, "Greedy episodes in each evaluation.", Tag.INCIDENTAL
    )
    eval_share: Annotated[Positive, Field(le=1)] | None = option(
        None,
        "What evaluation may take, as a share of --minutes or else of --steps. It is set if you "
        "give one of those, and neither --eval-every nor --eval-episodes.",
        Tag.INCIDENTAL,
    )
    baseline: Annotated[str, BeforeValidator(_policy_name)] | None = option(
        None,
        "A rule to beat, which plays the episodes of evaluation: whatever `eval` takes.",
        Tag.INCIDENTAL,
    )
    at_most: Limits = option({}, "A limit on the mean of a number in the last `info`; repeatable.")
    at_least: Limits = option({}, "The same from below, as in success_rate=0.98.")
    eval_env: Annotated[str, BeforeValidator(imports.name_of)] | None = option(
        None,
        "Evaluate in this environment, in place of the one that trains.",
        Tag.FIXED,
        Tag.INCIDENTAL,
        Tag.USER_CODE,
    )
    eval_env_arg: Annotated[dict[str, Any], BeforeValidator(storable)] = option(
        {},
        "KEY=VALUE that evaluation's environment has differently; repeatable.",
        Tag.FIXED,
        Tag.INCIDENTAL,
    )
    best_metric: str = option(
        "return",
        "What picks the best checkpoint: return, success_rate or a key of info.",
        Tag.FIXED,
        Tag.INCIDENTAL,
    )
    best_is: Literal["highest", "lowest"] = option(
        "highest", "Which way --best-metric is better.", Tag.FIXED, Tag.INCIDENTAL
    )
    log_every: PositiveCount | None = option(
        None,
        "Steps between logged points. By default a hundredth of the run, 10,000 at most.",
        Tag.INCIDENTAL,
    )
    media: bool = option(
        True, "Log images, histograms and the graph to TensorBoard.", Tag.INCIDENTAL
    )
    video_every: Count = option(
        0, "Steps between episodes recorded to videos/; 0: never.", Tag.INCIDENTAL
    )
    watch_every: Count = option(
        0, "Steps between episodes shown in a window; 0: never.", Tag.INCIDENTAL
    )
    publish_to: str | None = option(
        None, "Export each new best policy as the next version in this folder.", Tag.INCIDENTAL
    )
    keep_versions: PositiveCount = option(
        3, "How many of its published versions a run keeps.", Tag.INCIDENTAL
    )
    threads: Processes | None = option(
        None, "CPU threads. By default, chosen from the network and the machine.", Tag.INCIDENTAL
    )
    device: Literal["cpu", "gpu"] | None = option(
        None,
        "By default a GPU for convolutional networks, if there is one, and else the CPU.",
        Tag.INCIDENTAL,
    )
    gpu_memory_fraction: Annotated[Positive, Field(le=1)] | None = option(
        None, "Cap GPU memory at this share. Without it, memory grows as needed.", Tag.INCIDENTAL
    )
    eager: bool = option(False, "Compile no graphs, so that a debugger can step through an update.")
    xla: bool | None = option(
        None,
        "Compile updates with XLA. By default on, except for convolutions on a CPU, SOAP on a GPU "
        "and layers that Keras does not compile.",
    )
    overlap: bool = option(
        False, "Without workers or a store: collect the next rollout while learning from this one."
    )
    env_processes: Annotated[Count, Field(le=MAX_PROCESSES)] = option(
        0,
        "Step the environments in this many local processes. A slow simulator gets them unasked.",
        Tag.INCIDENTAL,
    )
    workers: Annotated[Count, Field(le=MAX_PROCESSES)] = option(
        0, "Collect on this many Ray workers, each with --num-envs of its own."
    )
    ray: str | None = option(
        None, "Address of a Ray cluster to join, in place of a local Ray.", Tag.INCIDENTAL
    )
    store: str | None = option(
        None, "Learn from actors through this MongoDB URI. TFRL_STORE works too."
    )
    study: str = option("default", "Keeps runs in one database apart.", Tag.INCIDENTAL)
    queue_size: Repeats = option(4, "Batches that the store holds before actors wait.")
    max_lag: Count = option(8, "On-policy agents drop batches more than this many updates old.")

    @property
    def evaluates(self) -> bool:
        return self.eval_every != 0

    @property
    def limits(self) -> list[Limit]:
        return [
            Limit(SUCCESS if key == "success_rate" else key, bound, sign)
            for sign, bounds in ((1, self.at_most), (-1, self.at_least))
            for key, bound in bounds.items()
        ]

    def eval_gap(self, step: int) -> int:
        """By default from a quarter to a half of the steps so far, so early success shows soon."""
        growing = min(max(2 ** step.bit_length() // 4, _FIRST_EVALUATION), _LONGEST_EVAL_GAP)
        return growing if self.eval_every is None else self.eval_every

    @property
    def best_tag(self) -> str:
        """The tag under which evaluation logs --best-metric."""
        key = self.best_metric.removeprefix("eval/").removeprefix("episodes/")
        own = {"return": "return_mean", "return_mean": "return_mean", "success_rate": key}
        return f"eval/{own[key]}" if key in own else f"eval/info/{key.removeprefix('info/')}"

    def idle(self) -> dict[str, str]:
        """The options that can have no effect here, each with what it needs."""
        needs = {
            "--store": (self.store, "study", "queue_size", "max_lag"),
            "--logs or --demonstrations": (self.logs or self.demonstrations, "column"),
            "--publish-to": (self.publish_to, "keep_versions"),
            "--eval-every": (
                self.evaluates,
                "eval_episodes",
                "eval_share",
                "best_metric",
                "best_is",
                "eval_env",
                "eval_env_arg",
            ),
            "--demonstrations": (
                self.demonstrations,
                "imitation_updates",
                "hold_steps",
                "imitation_steps",
            ),
            "a run without --workers or --store": (
                not (self.workers or self.ray or self.store),
                "overlap",
            ),
        }
        return unmet(needs)

    def is_better(self, score: float, other: float) -> bool:
        return score > other if self.best_is == "highest" else score < other

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.steps is None and not self.minutes:
            raise ValueError("A run needs an end. Give --steps or --minutes.")
        if self.steps == 0 and not self.demonstrations:
            raise ValueError(
                "--steps is '0', which is only for imitating --demonstrations. Ask for more."
            )
        for name in ("demonstrations", "workers", "ray", "store", "overlap", "stop_at"):
            if self.logs and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"--logs collects no experience, so {flag(name)} cannot be used.")
        if self.store and (self.workers or self.ray):
            raise ValueError("--store (or TFRL_STORE) cannot be used with --workers or --ray.")
        if self.publish_to and not self.evaluates:
            raise ValueError("--publish-to needs evaluation to find the best. Set --eval-every.")
        if (self.baseline or self.limits) and not self.evaluates:
            raise ValueError("--baseline and limits need evaluation. Set --eval-every.")
        if self.limits and self.store:
            raise ValueError("Limits do not work through --store. Use --workers.")
        for key in self.at_most.keys() & self.at_least.keys():
            if self.at_most[key] < self.at_least[key]:
                raise ValueError(f"--at-most and --at-least leave no value for {key}.")
        if self.eager and self.xla:
            raise ValueError("--eager and --xla contradict each other. Drop one.")
        if self.gpu_memory_fraction and self.device == "cpu":
            raise ValueError("--gpu-memory-fraction means nothing with --device cpu. Drop one.")
        return self
