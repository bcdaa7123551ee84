"""The one training loop: for every agent, and for every source of experience."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tfrl.core.errors import RunError
from tfrl.experience.noise import max_hold
from tfrl.experience.rollout import Request, Rollout
from tfrl.experience.source import Source
from tfrl.options.agent import AgentOptions
from tfrl.runs.progress import Counters
from tfrl.system.activity import activity
from tfrl.training.budget import Budget
from tfrl.training.limits import Prices

if TYPE_CHECKING:
    from tfrl.agents.protocol import Agent


class Update(NamedTuple):
    steps: int
    metrics: dict[str, float]
    rollout: Rollout | None = None


def updates(
    agents: Sequence["Agent"],
    options: AgentOptions,
    source: Source,
    counters: Counters,
    budget: Budget,
    prices: Prices,
) -> Iterator[Update]:
    """Collect and learn until the run is done. An update has no steps while the source waits.

    There is one agent, but for a game whose seats differ in their spaces.
    """
    while not budget.is_spent:
        # Once for each update. A request moves schedules, and epsilon is among the weights, so
        # asking at every poll would age the batches that actors are still collecting.
        request, *_ = [request_of(x, options, counters.step, budget.total_steps) for x in agents]
        while True:
            began = budget.seconds
            with activity("collecting experience"):
                if (rollout := source.collect(request)) is not None:
                    break
            yield Update(0, {})
            if budget.is_spent and not counters.step:
                raise RunError(
                    "--minutes passed before any experience came. Start the actors first, or "
                    "give it longer."
                )
            if budget.is_spent:
                return
        budget.step_seconds = (budget.seconds - began) / max(1, rollout.steps)
        priced, metrics = prices.charge(rollout, budget.total_steps)
        with activity("learning, or compiling the update"):
            metrics |= learn(agents[group := int(rollout.group or 0)], priced)
        budget.expect(budget.seconds - began)
        metrics = {f"{name}/group_{group}": x for name, x in metrics.items()} if group else metrics
        for name, value in sorted(metrics.items()):
            if not math.isfinite(value):
                raise RunError(
                    f"The update at step {counters.step:,} gave {value} for {name}. Lower "
                    "--learning-rate, or try --normalize-observations and --normalize-rewards."
                )
        counters.step += (steps := rollout.updates or rollout.steps)
        counters.episodes += len(rollout.episode_returns)
        counters.recent_returns.extend(rollout.episode_returns.tolist())
        played = None if rollout.updates else rollout
        yield Update(steps, metrics | source.learned(counters.step), played)


def request_of(agent: "Agent", options: AgentOptions, step: int, total_steps: int) -> Request:
    hold = max_hold(step / total_steps, options.sticky_noise)
    group_size = getattr(options, "group_size", 1)
    return replace(agent.request(step, total_steps), max_noise_hold=hold, group_size=group_size)


def learn(agent: "Agent", rollout: Rollout) -> dict[str, float]:
    """The statistics of observations come first, so that no update sees raw units."""
    if rollout.steps:
        agent.policy.encoder.observe(rollout.observations, rollout.mask)
    return {name: float(value) for name, value in agent.learn(rollout).items()}
