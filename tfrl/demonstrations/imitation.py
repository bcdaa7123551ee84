"""Starting any agent from demonstrations: imitate them, and do not forget them at once.

A new critic knows nothing, and its first advice would undo what was imitated. So the actor is held
still while the critic learns.

An agent with replay exploits any error of its critic for much longer. It gets the demonstrations
in replay, and is then guided: it rehearses them, and keeps only a share of its own updates. The
guidance fades while it plays about as well as it did at first, and returns if it does not.
"""

import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.assembly import Built
from tfrl.compiling.loops import Metrics, repeat
from tfrl.config.config import Config
from tfrl.demonstrations.episodes import Episode, as_rollout
from tfrl.errors import InputError
from tfrl.networks.optimizer import Optimizer
from tfrl.networks.policy import PolicyModel
from tfrl.runs.progress import Counters

log = logging.getLogger(__name__)

_BATCH, _RATE, _HELD_OUT_SHARE = 128, 3e-3, 0.1
_EPISODES_WATCHED, _QUICKER_TO_RETURN = 8, 6
_BURST_BYTES, _MOST_BURST = 32 * 2**20, 16


class Imitation:
    def __init__(self, learner: Built, config: Config, episodes: list[Episode]) -> None:
        self._learner, self._options, self._episodes = learner, config.run, episodes
        self._model = model = learner.agent.policy
        if type(model).imitate is PolicyModel.imitate:
            raise InputError(
                f"{config.agent}'s policy has no `imitate` method, so it cannot use "
                "--demonstrations."
            )
        # By episode, since neighbouring steps are nearly alike. Every tenth, so that it repeats.
        is_held_out = np.arange(len(episodes)) % round(1 / _HELD_OUT_SHARE) == 1
        self._taught, self._held_out = (
            self._steps(
                [x for x, held in zip(episodes, is_held_out, strict=True) if held == wanted]
                or episodes
            )
            for wanted in (False, True)
        )
        self._burst = max(
            1, min(_MOST_BURST, _BURST_BYTES // (_BATCH * model.spec.observation_bytes))
        )
        self._actor = self._variables_that_imitate()
        adam = {
            "optimizer": "adam",
            "adam_momentum": 0.9,
            "optimizer_epsilon": 1e-8,
            "max_grad_norm": 1.0,
        }
        self._optimizer = Optimizer(config.options.model_copy(update=adam), self._actor)
        self._update = learner.compiler.update(self._run_burst)
        self._errors = learner.compiler.forward(lambda *batch: model.imitate(*batch)[1:])
        self._replay = next(
            (x for x in learner.agent.state().values() if hasattr(x, "remember")), None
        )
        self._rehearsal_rate = 0.3 * config.options.learning_rate
        self._rehearsals_per_step = getattr(config.options, "updates_per_step", 1) / 2
        # While the actor is not free to gain entropy, a learned temperature would grow without end.
        temperature = getattr(learner.agent.state().get("temperature"), "variables", [])
        self._fixed = [(x, x.numpy()) for x in temperature]
        self._guidance, self._good_enough = float(bool(self._replay)), -math.inf
        self._holds = config.options.has_critic
        self._held: list[np.ndarray] = [x.numpy() for x in self._actor]

    def begin(self) -> dict[str, float]:
        """Imitate, and return the errors as metrics."""
        observations, actions = self._taught
        for start in range(0, len(actions), 1024):
            part = {name: x[start : start + 1024] for name, x in observations.items()}
            rows = len(actions[start : start + 1024])
            self._model.encoder.observe(
                {name: np.stack([x, x]) for name, x in part.items()}, np.ones((1, rows), bool)
            )
        bursts = math.ceil(self._options.imitation_updates / self._burst)
        log.info("Imitating %s steps of %d episodes.", f"{len(actions):,}", len(self._episodes))
        for burst in range(bursts):
            self._rehearse(_RATE * (1 - burst / bursts))
        self._model.after_imitation()
        self._held = [x.numpy() for x in self._actor]
        for episode in self._episodes if self._replay else ():
            if self._replay and (rollout := as_rollout(episode, self._rows)):
                self._replay.remember(rollout)
        errors = {"imitation/error": self._error(*self._taught)}
        if len(self._episodes) > 1:
            errors["imitation/held_out_error"] = self._error(*self._held_out)
        said = [f"{error:.3g}" for error in errors.values()]
        is_discrete = self._model.spec.action.kind == "discrete"
        log.info(
            "Imitation's error is %s, and on held-out episodes %s (%s).",
            said[0], said[1] if len(said) > 1 else "unknown, with only one episode",
            "the share of wrong actions" if is_discrete else "where the bounds are -1 and 1",
        )  # fmt: skip
        return errors

    def learned(self, counters: Counters, new_steps: int) -> dict[str, float]:
        """Follow an update of the agent's own, and return metrics."""
        step, before, returns = (
            counters.step,
            counters.step - new_steps,
            list(counters.recent_returns),
        )
        is_held = before < self._options.hold_steps
        if is_held and returns:
            self._good_enough = float(np.mean(returns) - np.std(returns) / 2)
        elif not is_held and self._guidance:
            is_well = not returns or np.mean(returns[-_EPISODES_WATCHED:]) >= self._good_enough
            change = (
                (-1 if is_well else _QUICKER_TO_RETURN)
                * new_steps
                / max(1, self._options.rehearse_steps)
            )
            self._guidance = float(np.clip(self._guidance + change, 0, 1))
        if self._holds and (is_held or self._guidance):
            share = 0.0 if is_held else (1 - self._guidance) ** 2
            for variable, held in zip(self._actor, self._held, strict=True):
                variable.assign(held + share * (variable.numpy() - held))
            for variable, value in self._fixed:
                variable.assign(value)
        if self._guidance and not (self._holds and is_held):
            period = math.ceil(self._burst / self._rehearsals_per_step)
            for _ in range(step // period - before // period):
                self._rehearse(self._rehearsal_rate * self._guidance)
            self._held = [x.numpy() for x in self._actor]
        return {"schedule/guidance": self._guidance} if self._replay else {}

    def get_state(self) -> dict[str, np.ndarray]:
        return {"guidance": np.array(self._guidance), "good_enough": np.array(self._good_enough)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._guidance, self._good_enough = float(state["guidance"]), float(state["good_enough"])

    def _rows(self, actions: dict[str, np.ndarray]) -> np.ndarray:
        given = actions if self._model.spec.action_parts else actions["action"]
        rows: np.ndarray = self._model.actions.from_environment(given)
        return rows

    def _steps(self, episodes: list[Episode]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        names = episodes[0].observations
        observations = {
            name: np.concatenate([x.observations[name][: len(x)] for x in episodes])
            for name in names
        }
        return observations, np.concatenate([self._rows(x.actions) for x in episodes])

    def _variables_that_imitate(self) -> list[Any]:
        variables = self._model.trainable_variables
        with tf.GradientTape() as tape:
            loss, _ = self._model.imitate(
                *tf.nest.map_structure(lambda x: tf.constant(x[:1]), self._taught)
            )
        gradients = tape.gradient(loss, [x.value for x in variables])
        return [x for x, gradient in zip(variables, gradients, strict=True) if gradient is not None]

    def _rehearse(self, rate: float) -> None:
        rows = self._learner.rng.integers(len(self._taught[1]), size=(self._burst, _BATCH))
        self._update(tf.nest.map_structure(lambda x: x[rows], self._taught), np.float32(rate))

    def _run_burst(self, batches: Any, rate: tf.Tensor) -> Metrics:
        def step(batch: Any) -> Metrics:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(self._model.imitate(*batch)[0])
            return {"norm": self._optimizer.minimize(tape, loss)}

        self._optimizer.set_rate(rate)
        return repeat(step, batches)

    def _error(self, observations: dict[str, np.ndarray], actions: np.ndarray) -> float:
        parts = [slice(start, start + 1024) for start in range(0, len(actions), 1024)]
        errors = [
            self._errors({k: x[at] for k, x in observations.items()}, actions[at])[0]
            for at in parts
        ]
        return float(np.concatenate(errors).mean())
