"""The one training loop: for every agent, and for every source of experience."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tfrl.errors import RunError
from tfrl.experience.rollout import Rollout
from tfrl.experience.source import Source

if TYPE_CHECKING:
    from tfrl.agents.protocol import Agent

RECENT_EPISODES = 20


@dataclass
class Counters:
    step: int = 0
    episodes: int = 0
    recent_returns: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_EPISODES))

    @property
    def mean_return(self) -> float | None:
        recent = self.recent_returns
        return sum(recent) / len(recent) if recent else None

    def has_reached(self, score: float | None) -> bool:
        if score is None or len(self.recent_returns) < RECENT_EPISODES:
            return False
        return sum(self.recent_returns) >= score * RECENT_EPISODES

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "recent_returns": list(self.recent_returns)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Counters":
        return cls(data["step"], data["episodes"], deque(data["recent_returns"], RECENT_EPISODES))


def updates(
    agent: "Agent", source: Source, counters: Counters, total_steps: int, stop_at: float | None
) -> Iterator[tuple[Rollout | None, dict[str, float]]]:
    """Collect and learn until the run is done. Yields None while the source has nothing."""
    while counters.step < total_steps and not counters.has_reached(stop_at):
        rollout = source.collect(agent.request(counters.step, total_steps))
        if rollout is None:
            yield None, {}
            continue
        metrics = {name: float(value) for name, value in agent.learn(rollout).items()}
        for name, value in sorted(metrics.items()):
            if not math.isfinite(value):
                raise RunError(
                    f"The update at step {counters.step:,} gave {value} for {name}. Lower "
                    "--learning-rate, or try --normalize-observations and --normalize-rewards."
                )
        counters.step += rollout.steps
        counters.episodes += len(rollout.episode_returns)
        counters.recent_returns.extend(rollout.episode_returns.tolist())
        yield rollout, metrics | source.learned(counters.step)
