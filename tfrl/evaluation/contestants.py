"""Whatever can take a seat: a trained policy, a function, chance or a search."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK, MEMORY, ArraySpec, by_name, nested, unpadded
from tfrl.core.env_spec import EnvConfig, EnvSpec, Observations
from tfrl.core.errors import InputError, UserCodeError
from tfrl.core.policy import Decision, Player
from tfrl.envs.games.batch import Place
from tfrl.envs.games.traits import random_moves


class Contestant:
    trained_on: EnvConfig | None = None
    plays_alone = False
    """Whether it must play one episode at a time."""
    keeps_decisions, decision = False, Decision()
    """What a log needs to know of its last moves."""

    def join(self, table: Any) -> None:
        """Before the first episode at a table."""
        self.table = table

    def can_play(self, group: int) -> bool:
        return True

    def begin(self) -> None:
        """Before each wave of episodes."""

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        """The leaves of an action for each place."""
        raise NotImplementedError

    def chances(self, seats: list[str], seen: Observations) -> np.ndarray:
        """[B, actions]: how likely each move is, from the observation alone."""
        raise InputError("--exploitability needs a trained policy with no memory, or `random`.")

    def end(self, game: int, seats: list[str], returns: Mapping[str, float]) -> None:
        """After a game in which it had these seats."""


class Trained(Contestant):
    """A policy for each group that it plays. By default it samples where rivals have secrets."""

    def __init__(
        self, policies: list[Any], sample: bool | None = None, path: Path | None = None
    ) -> None:
        self.policies, self._sample, self.path = policies, sample, path or policies[0].path

    @property
    def trained_on(self) -> EnvConfig:  # type: ignore[override]
        env: EnvConfig = self.policies[0].description.env_config
        return replace(env, game=game.kind) if (game := self.policies[0].spec.game) else env

    def join(self, table: Any) -> None:
        game = table.spec
        self._samples = game.mixes_moves if self._sample is None else self._sample
        self._players = {
            group: Player(policy, keeps_decisions=self.keeps_decisions)
            for policy in self.policies
            for group, spec in enumerate(game.specs)
            # Two groups may differ only in their bounds, which `fits` overlooks.
            if not (own := policy.spec.game)
            or len(own.groups) != len(game.groups)
            or own.group == group
            if policy.spec.fits(spec)
        }

    def can_play(self, group: int) -> bool:
        return group in self._players

    def begin(self) -> None:
        self._carried: dict[Place, Any] = {}

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        player = self._players[group]
        player.carry([self._carried.get(place) for place in places])
        seats = player.policy.spec.seat_numbers([seat for _, seat in places])
        chosen = player.act(seen, self._samples, seat=seats)
        self._carried |= zip(places, player.carried(), strict=False)
        self.decision = player.decision
        return by_name(player.policy.spec.actions, chosen, "actions")

    def chances(self, seats: list[str], seen: Observations) -> np.ndarray:
        policy = self._players[0].policy
        if policy.spec.leaf(MEMORY):
            return super().chances(seats, seen)
        outputs = policy.predict(seen, seat=seats)
        if not (self._samples and "logits" in outputs):
            return np.asarray(outputs["action"][:, None] == np.arange(seen[MASK].shape[1]), float)
        odds = np.exp(outputs["logits"] - outputs["logits"].max(axis=1, keepdims=True), dtype=float)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class RandomPlayer(Contestant):
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        return random_moves(self.table.spec.specs[group], seen, self._rng)

    def chances(self, seats: list[str], seen: Observations) -> np.ndarray:
        return np.asarray(seen[MASK] / seen[MASK].sum(axis=1, keepdims=True))


class Constant(Contestant):
    """One action throughout; where that is not legal, the first that is."""

    def __init__(self, action: np.ndarray) -> None:
        self.action = action

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        spec = self.table.spec.specs[group]
        actions = np.resize(self.action, (len(places), *self.action.shape))
        if (legal := spec.legal(seen)) is not None:
            low = int(spec.action.bounds()[0][0])
            actions = np.where(legal[:, self.action - low], actions, legal.argmax(axis=1) + low)
        return {"action": actions}


class InStep(Contestant):
    """Random moves that are the same in two copies of an environment, and in every episode."""

    saw_difference = False

    def begin(self) -> None:
        self._rng = np.random.default_rng(0)

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        if len({game for game, _ in places}) > 1:
            halves = (np.array_split(x, 2) for x in seen.values())
            self.saw_difference |= not all(np.array_equal(x, y) for x, y in halves)
        return random_moves(self.table.spec.specs[group], seen, self._rng, is_shared=True)


class Function(Contestant):
    """It takes one observation, and `mask=` and `seat=` if it names them, and returns one action.

    A class is instantiated for each seat and episode. An object's `reset()` is called before each.
    """

    plays_alone = True  # It may keep state, as a PID controller does.

    def __init__(self, source: Any) -> None:
        if not callable(source):
            raise InputError(f"{source!r:.60} is no function. Name one that takes an observation.")
        self.source = source
        self._seated: dict[str, tuple[Any, set[str]]] = {}

    def begin(self) -> None:
        self._seated = {}
        if hasattr(self.source, "reset") and not inspect.isclass(self.source):
            _called(self.source.reset)

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        return self.act(self.table.spec.specs[group], seen, [seat for _, seat in places])

    def act(self, spec: EnvSpec, seen: Observations, seats: list[str]) -> Observations:
        shown = seen | {x.name: x.decoded(seen[x.name]) for x in spec.inputs}
        rows = ({name: x[n] for name, x in shown.items()} for n in range(len(seats)))
        actions = [self._one(spec, row, seat) for row, seat in zip(rows, seats, strict=True)]
        moves = {x.name: _checked(spec, x, [y[x.name] for y in actions]) for x in spec.actions}
        if any(seats) and MASK in seen and not (spec.action.shape or spec.action_parts):
            for seat, move, mask in zip(seats, moves["action"], seen[MASK], strict=True):
                if not mask[int(move - spec.action.bounds()[0][0])]:
                    raise InputError(
                        f"The function chose {move} for {seat}, which is not legal. Give it a "
                        "`mask` argument, and choose where that is true."
                    )
        return moves

    def _one(self, spec: EnvSpec, leaves: dict[str, Any], seat: str) -> dict[str, Any]:
        if seat not in self._seated:
            function = _called(self.source) if inspect.isclass(self.source) else self.source
            is_offered = seat or MASK in leaves
            self._seated[seat] = (
                function,
                {*(inspect.signature(function).parameters if is_offered else ())},
            )
        function, takes = self._seated[seat]
        plain = {name: x.copy() if x.ndim else x.item() for name, x in leaves.items()}
        plain |= {x.name: unpadded(x, plain[x.name]) for x in spec.inputs if x.item}
        offered = {"mask": plain.get(MASK), "seat": seat or None}
        keywords = {key: x for key, x in offered.items() if x is not None and key in takes}
        seen = nested(spec.inputs, plain)
        if seat and MASK in plain and "mask" not in keywords:  # As PettingZoo gives it.
            seen = (seen if isinstance(seen, dict) else {"observation": seen}) | {MASK: plain[MASK]}
        return by_name(spec.actions, _called(function, seen, **keywords), "function's actions")


class Search(Contestant):
    """OpenSpiel's Monte Carlo tree search: one random rollout a leaf, and no solver."""

    def __init__(self, simulations: int, seed: int) -> None:
        self._simulations, self._seed = simulations, seed % 2**31

    def join(self, table: Any) -> None:
        self._games = getattr(table, "games", [None])
        rules = getattr(self._games[0], "rules", None)
        if (
            not rules
            or self._games[0].has_secrets()
            or rules.get_type().reward_model.name != "TERMINAL"
        ):
            raise InputError(
                "mcts searches OpenSpiel's games that have turns and no secrets, and pay only at "
                "the end. Name a policy, a function or random."
            )
        import pyspiel

        rollouts = pyspiel.RandomRolloutEvaluator(1, self._seed)
        self._bot = pyspiel.MCTSBot(
            rules, rollouts, 2.0, self._simulations, 1000, False, self._seed, False
        )

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        return {"action": np.array([self._bot.step(self._games[n].state) for n, _ in places])}


def _checked(spec: EnvSpec, leaf: ArraySpec, actions: list[Any]) -> np.ndarray:
    try:
        batch = leaf.checked_batch([np.asarray(x).reshape(leaf.shape) for x in actions])
    except ValueError:
        for action in actions if len(actions) > 1 else ():
            _checked(spec, leaf, [action])  # To name the one that is wrong.
        raise InputError(
            f"The function returned {actions[0]!r:.80}, which is no action of an environment with "
            f"{spec.summary()}. Return one action for one observation."
        ) from None
    if leaf.kind != "box":
        return batch
    low, high = (bound.reshape(leaf.shape) for bound in leaf.bounds())
    return np.asarray(batch.clip(low, high), leaf.dtype)  # As a trained policy's actions are.


def _called(function: Any, *args: Any, **keywords: Any) -> Any:
    try:
        return function(*args, **keywords)
    except Exception as error:
        raise UserCodeError(f"The policy's function raised {error!r}") from error
