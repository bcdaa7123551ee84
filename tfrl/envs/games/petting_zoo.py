"""PettingZoo's two kinds of environment as a `Game`."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from gymnasium import Space, spaces

from tfrl.core.array_spec import MASK
from tfrl.core.errors import RunError
from tfrl.envs.games.game import Turn

_STEPS_AN_ENDING_WAITS = 1000


def is_petting_zoo(env: Any) -> bool:
    library = sys.modules.get("pettingzoo")
    return library is not None and isinstance(env, library.AECEnv | library.ParallelEnv)


def petting_zoo_game(name: str, env: Any) -> "TurnBased | Simultaneous":
    is_turn_based = isinstance(env, sys.modules["pettingzoo"].AECEnv)
    return TurnBased(name, env) if is_turn_based else Simultaneous(name, env)


class _PettingZoo:
    def __init__(self, name: str, env: Any) -> None:
        self._name, self.env = name, env
        self._metadata = getattr(env, "metadata", {})
        self.frames_per_second: float = self._metadata.get("render_fps") or 30
        self._agents: dict[str, Any] = {}  # An agent's id need not be text.
        self.has_text = "ansi" in self._metadata.get("render_modes", ())

    def seats(self) -> list[str]:
        agents = getattr(self.env, "possible_agents", None) or self.env.agents
        self._agents |= {str(agent): agent for agent in agents}
        return list(map(str, agents))

    def spaces(self, seat: str) -> tuple[Space, Space]:
        agent = self._agents[seat]
        seen = self.env.observation_space(agent)
        if isinstance(seen, spaces.Dict) and MASK in seen.spaces:
            seen = _without_mask(seen.spaces)
            seen = spaces.Dict(seen) if isinstance(seen, dict) else seen
        return seen, self.env.action_space(agent)

    def last_rewards(self) -> dict[str, float]:
        return {str(agent): reward for agent, reward in self._last_rewards.items()}

    def is_team(self) -> bool | None:
        return None

    def views(self) -> list[Any]:
        return []

    def text(self, seat: str) -> str | None:
        return self.env.render() if getattr(self.env, "render_mode", None) == "ansi" else None

    def move_name(self, seat: str, action: int) -> str:
        return str(action)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _begin(self) -> None:
        self._gone, self._steps = set[Any](), 0
        self._owed = defaultdict[Any, float](float)
        self._endings: dict[Any, tuple[Turn, int]] = {}

    def _owe(self, rewards: Mapping[Any, Any], agents: Iterable[Any]) -> None:
        """Note a step's rewards, and keep those of these agents for their next turn."""
        self._last_rewards, self._steps = dict(rewards), self._steps + 1
        for agent in agents:
            if rewards[agent] and agent in self._gone and agent not in self._endings:
                raise RunError(
                    f"{self._name} paid {agent} over {_STEPS_AN_ENDING_WAITS:,} steps after its "
                    "episode ended, too late to learn from. Keep it among the `agents` until then."
                )
            self._owed[agent] += rewards[agent]

    def _due(self, turns: list[Turn]) -> list[Turn]:
        """An agent that has ended may still be paid, so its ending waits for the game's."""
        movers = [x for x in turns if not (x.terminated or x.truncated)]
        for turn in turns:
            if turn.terminated or turn.truncated:
                self._endings[self._agents[turn.seat]] = turn, self._steps
        oldest = self._steps - _STEPS_AN_ENDING_WAITS if movers else self._steps
        due = [agent for agent, (_, step) in self._endings.items() if step <= oldest]
        return [self._with_owed(x, self._endings.pop(x)[0]) for x in due] + movers

    def _with_owed(self, agent: Any, turn: Turn) -> Turn:
        owed = self._owed.pop(agent, 0)
        return turn._replace(reward=turn.reward + owed) if owed else turn

    def _turn(
        self, agent: Any, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> Turn:
        if agent in self._gone:
            raise self._fault(f"{agent} is among its `agents` after its episode has ended")
        self._agents[seat := str(agent)] = agent
        mask = info.get(MASK) if isinstance(info, Mapping) else None
        if isinstance(seen, Mapping) and MASK in seen:
            seen, mask = _without_mask(seen), seen[MASK]
        if terminated or truncated:
            self._gone.add(agent)
            seen, mask = deepcopy((seen, mask))  # The game may write to the same arrays.
            info = dict(info or {})
        is_cut = bool(truncated and not terminated)
        return Turn(seat, seen, mask, reward, bool(terminated), is_cut, info or {})

    def _fault(self, what: str) -> RunError:
        return RunError(
            f"The environment {self._name} breaks PettingZoo's rules: {what}. Check it with "
            "pettingzoo.test.api_test or parallel_api_test."
        )


class TurnBased(_PettingZoo):
    """An `AECEnv`. Its `last` gives all that an agent was paid since it last moved."""

    def reset(self, seed: int | None) -> list[Turn]:
        self.env.reset(seed=seed)
        self._begin()
        if missing := [x for x in ("agents", "agent_selection") if not hasattr(self.env, x)]:
            raise self._fault(f"its reset() does not set `{missing[0]}`")
        return self._turns()

    def step(self, actions: dict[str, Any]) -> list[Turn]:
        self.env.step(*actions.values())
        self._owe(rewards := self.env.rewards, rewards)
        return self._turns()

    def has_secrets(self) -> bool | None:
        return True if self._metadata.get("is_parallelizable") else None

    def views(self) -> list[Any]:
        return [self.env.observe(agent) for agent in self.env.agents]

    def _turns(self) -> list[Turn]:
        env, turns = self.env, []
        while agents := env.agents:
            if (agent := env.agent_selection) not in agents:
                raise self._fault(f"its agent_selection, {agent}, is not among its `agents`")
            turns.append(turn := self._turn(agent, *env.last()))
            self._check_reward(agent, turn.reward)
            if not (turn.terminated or turn.truncated):
                break
            env.step(None)  # An agent that has ended gets one more turn, to leave in.
        return self._due(turns)

    def _check_reward(self, agent: Any, reward: float) -> None:
        """A slip in PettingZoo's own bookkeeping would pay twice, or never, without a word."""
        owed = self._owed.pop(agent, 0)
        if math.isfinite(owed) and not math.isclose(reward, owed, rel_tol=1e-4, abs_tol=1e-5):
            raise self._fault(
                f"last() pays {agent} {reward:g}, and its `rewards` since its move sum to "
                f"{owed:g}. In step(), zero _cumulative_rewards[agent] first, and call "
                "_accumulate_rewards() last"
            )


class Simultaneous(_PettingZoo):
    """A `ParallelEnv`."""

    def reset(self, seed: int | None) -> list[Turn]:
        seen, infos = self._dictionaries(self.env.reset(seed=seed), 2, "reset")
        self._begin()
        return self._turns([], seen, {}, {}, {}, infos)

    def step(self, actions: dict[str, Any]) -> list[Turn]:
        by_agent = {self._agents[seat]: action for seat, action in actions.items()}
        return self._turns(list(by_agent), *self._dictionaries(self.env.step(by_agent), 5, "step"))

    def has_secrets(self) -> bool | None:
        return True  # Each one's move is a secret from the others.

    def _dictionaries(self, result: Any, count: int, method: str) -> Any:
        is_tuple = isinstance(result, tuple | list) and len(result) == count
        if not (is_tuple and all(isinstance(x, Mapping) for x in result)):
            raise self._fault(f"its {method}() does not return {count} dictionaries, by agent")
        return result

    def _turns(self, movers: list[Any], *results: Mapping[Any, Any]) -> list[Turn]:
        seen, rewards, terminations, truncations, infos = results
        playing, turns = dict.fromkeys(self.env.agents), []
        if unpaid := [agent for agent in movers if agent not in rewards]:
            raise self._fault(f"its step() returns no reward for {unpaid[0]}, who moved")
        present = dict.fromkeys(movers) | playing
        self._owe(rewards, rewards.keys() - present.keys())
        for agent in present:
            flags = terminations.get(agent), truncations.get(agent)
            if any(flags) == (agent in playing):
                state = "has ended, and stays in" if any(flags) else "has not ended, and left"
                raise self._fault(f"{agent} {state} its `agents`")
            if agent in playing and agent not in seen:
                raise self._fault(f"it returns no observation for {agent}")
            turn = self._turn(
                agent, seen.get(agent), rewards.get(agent, 0), *flags, infos.get(agent)
            )
            turns.append(self._with_owed(agent, turn))
        return self._due(turns)


def _without_mask(entries: Mapping[str, Any]) -> Any:
    rest = {key: x for key, x in entries.items() if key != MASK}
    return rest["observation"] if list(rest) == ["observation"] else rest
