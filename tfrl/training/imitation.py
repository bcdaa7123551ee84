"""Starting any agent from demonstrations: imitate them, and do not forget them at once.

A new critic knows nothing, and its first advice would undo what was imitated. So the actor is held
still while the critic learns, and then keeps a fading imitation term in its loss.
"""

import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents.protocol import ImitatingAgent, OffPolicyAgent, replay_of
from tfrl.compiling.loops import Metrics, repeat
from tfrl.core.errors import InputError
from tfrl.datasets.episodes import Episodes
from tfrl.experience.rollout import Rollout
from tfrl.networks.optimizer import Optimizer
from tfrl.networks.policy import PolicyModel
from tfrl.training.callbacks import Callback, RunState

log = logging.getLogger(__name__)

_BATCH, _RATE, _HELD_OUT_EVERY, _CHUNK = 128, 3e-3, 10, 1024
_BURST_BYTES, _MAX_BURST = 32 * 2**20, 16
_ADAM = {"optimizer": "adam", "adam_momentum": 0.9, "optimizer_epsilon": 1e-8, "max_grad_norm": 1.0}
Steps = tuple[dict[str, np.ndarray], np.ndarray]


def imitation_weight(step: int, hold_steps: int, imitation_steps: int) -> float:
    """From 1 to 0. It falls through several powers of ten, so the critic's scale matters little."""
    faded = (step - hold_steps) / imitation_steps if imitation_steps else 1
    return (1 - min(max(faded, 0), 1)) ** 4


class Imitation(Callback):
    def __init__(self, run: RunState, episodes: Episodes) -> None:
        self._run, self._episodes, self._agent = run, episodes, run.learner.agent
        self._policy = self._agent.policy
        if type(self._policy).imitate is PolicyModel.imitate:
            raise InputError(
                f"{run.config.agent}'s policy has no `imitate` method, so it cannot use "
                "--demonstrations."
            )
        # By episode, since neighbouring steps are nearly alike.
        is_held_out = np.arange(len(episodes)) % _HELD_OUT_EVERY == 1
        self._held_out, self._taught = (
            episodes.where(is_held_out),
            self._steps(episodes.where(~is_held_out)),
        )

    def pretrain(self) -> dict[str, float]:
        """Imitate, and return the errors as metrics."""
        observations, actions = self._taught
        log.info("Imitating %s steps of %d episodes.", f"{len(actions):,}", len(self._episodes))
        for part, chosen in _chunks(self._taught):
            rollout = {name: np.stack([x, x]) for name, x in part.items()}
            self._policy.encoder.observe(rollout, np.ones((1, len(chosen)), bool))
        self._fit()
        self._policy.after_imitation()
        if isinstance(self._agent, OffPolicyAgent):
            self._agent.sync_targets()
        replay = replay_of(self._agent)
        if replay and (logged := self._episodes.rollout(self._policy.rows_of)):
            replay.remember(logged)
        error = self._run.learner.compiler.forward(lambda *batch: self._policy.imitate(*batch)[1:])
        scored = {
            "error": self._taught,
            # What a policy gets by ignoring what it sees.
            "chance_error": (observations, self._run.learner.rng.permutation(actions)),
        } | ({"held_out_error": self._steps(self._held_out)} if self._held_out else {})
        errors = {
            name: float(np.concatenate([error(*x)[0] for x in _chunks(steps)]).mean())
            for name, steps in scored.items()
        }
        is_discrete = self._policy.spec.action.kind == "discrete"
        log.info(
            "Imitation's error is %.3g, and on held-out episodes %s (%s).", errors["error"],
            f"{errors['held_out_error']:.3g}" if self._held_out else "unknown, with one episode",
            "the share of wrong actions" if is_discrete else "where the bounds are -1 and 1",
        )  # fmt: skip
        return {f"imitation/{name}": x for name, x in errors.items()}

    def before_update(self) -> None:
        if not isinstance(self._agent, ImitatingAgent):
            return
        options, step = self._run.config.run, self._run.counters.step
        is_held = self._run.config.options.has_critic and step < options.hold_steps
        self._weight = imitation_weight(step, options.hold_steps, options.imitation_steps)
        self._policy.encoder.is_frozen = is_held
        self._agent.imitation.feed(self._batch(2 * _BATCH), self._weight, is_held)

    def on_update(self, rollout: Rollout | None) -> None:
        if isinstance(self._agent, ImitatingAgent):
            self._run.metrics["schedule/imitation_weight"] = self._weight

    def _fit(self) -> None:
        config, policy = self._run.config, self._policy
        optimizer = Optimizer(config.options.model_copy(update=_ADAM), policy.trainable_variables)

        def train_step(batch: Steps) -> Metrics:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(policy.imitate(*batch)[0])
            return {"norm": optimizer.minimize(tape, loss)}

        @self._run.learner.compiler.update
        def train_steps(batches: Steps, rate: tf.Tensor) -> Metrics:
            optimizer.set_rate(rate)
            return repeat(train_step, batches)

        burst = max(1, min(_MAX_BURST, _BURST_BYTES // (_BATCH * policy.spec.observation_bytes)))
        bursts = math.ceil(config.run.imitation_updates / burst)
        for done in range(bursts):
            train_steps(self._batch(burst, _BATCH), np.float32(_RATE * (1 - done / bursts)))

    def _batch(self, *shape: int) -> Any:
        rows = self._run.learner.rng.integers(len(self._taught[1]), size=shape)
        return tf.nest.map_structure(lambda x: x[rows], self._taught)

    def _steps(self, episodes: Episodes) -> Steps:
        return episodes.observations, self._policy.rows_of(episodes.actions)


def _chunks(steps: Steps) -> list[Steps]:
    parts = [slice(x, x + _CHUNK) for x in range(0, len(steps[1]), _CHUNK)]
    return [({name: x[at] for name, x in steps[0].items()}, steps[1][at]) for at in parts]
