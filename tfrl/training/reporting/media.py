"""TensorBoard's costly summaries: histograms, input frames, an animation and the graph."""

import io
import logging
import time
import warnings
from contextlib import closing

import numpy as np
import tensorflow as tf
from PIL import Image

from tfrl.config.config import Config
from tfrl.core.errors import InputError, RunError
from tfrl.evaluation.contestants import Trained
from tfrl.evaluation.episodes import play_episodes
from tfrl.evaluation.tables import open_table
from tfrl.experience.rollout import Rollout
from tfrl.networks.policy import LivePolicy
from tfrl.system import seeds
from tfrl.training.reporting.tensorboard import TensorBoard

log = logging.getLogger(__name__)

_SHARE_OF_TIME = 0.01
_ANIMATION_STEPS = 200
_ANIMATION_SIDE = 256
_ANIMATION_RATE = 20


class Media:
    """Each kind waits until its last cost is a hundredth of the time since, so runs stay fast."""

    def __init__(self, board: TensorBoard, policy: LivePolicy, config: Config) -> None:
        self._board = board
        self._policy = policy
        self._config = config
        # The animation needs an environment of its own, in this process.
        self._can_render = not (
            config.env.single_instance or config.run.env_processes or policy.spec.game
        )
        now = time.perf_counter()
        self._due = {"snapshots": now, "animation": now + 0.5 / _SHARE_OF_TIME}

    def write(self, step: int, rollout: Rollout, final: bool) -> None:
        for kind, due in self._due.items():
            started = time.perf_counter()
            if final or started >= due:
                self._animation(step) if kind == "animation" else self._snapshots(step, rollout)
                self._due[kind] = started + (time.perf_counter() - started) / _SHARE_OF_TIME

    def graph(self) -> None:
        model = self._policy.model
        specs = {
            x.name: tf.TensorSpec([None, *x.shape], x.dtype, x.name)
            for x in model.spec.observations
        }
        traced = tf.function(model.greedy, autograph=False).get_concrete_function(specs)
        self._board.graph(0, traced.graph.as_graph_def())

    def _snapshots(self, step: int, rollout: Rollout) -> None:
        model = self._policy.model
        actions = rollout.actions[rollout.mask]
        arrays = {f"policy/actions_{index}": column for index, column in enumerate(actions.T[:16])}
        for index, weight in enumerate(model.trainable_weights):
            shape = "x".join(map(str, weight.shape))
            arrays[f"weights/{index:02d}_{weight.name}_{shape}"] = weight.numpy()
        self._board.histograms(step, arrays)

        middle = int(rollout.mask[:, 0].sum()) // 2
        seen = {name: values[middle, :1] for name, values in rollout.observations.items()}
        for name, values in model.encoder(seen).items():
            if len(values.shape) == 4:
                self._image(step, f"input/{name}", [_side_by_side(values[0].numpy())], "PNG")

    def _animation(self, step: int) -> None:
        if not self._can_render:
            return
        config = self._config
        frames: list[Image.Image] = []

        def keep(image: np.ndarray) -> None:
            stride = -(-max(image.shape) // _ANIMATION_SIDE)
            small = Image.fromarray(image[::stride, ::stride])
            frames.append(small.quantize(64, Image.Quantize.FASTOCTREE))

        try:
            with (
                # Nobody asked for this image, so a renderer without a screen need not complain.
                warnings.catch_warnings(action="ignore"),
                seeds.own_globals(config.seed),
                closing(open_table(self._policy.spec, config.env, 1, "rgb_array")) as envs,
            ):
                every = max(1, round(envs.frames_per_second / _ANIMATION_RATE))
                play_episodes(
                    envs, Trained([self._policy]), config.env_id, 1, config.seed,
                    viewers=[keep], max_steps=_ANIMATION_STEPS, show_every=every,
                )  # fmt: skip
        except (InputError, RunError) as error:
            log.info("TensorBoard gets no animation. %s", error)
            self._can_render = False
            return
        duration = 1000 * every / envs.frames_per_second
        self._image(step, "eval/episode", frames, "GIF", save_all=True, duration=duration, loop=0)

    def _image(
        self, step: int, tag: str, frames: list[Image.Image], kind: str, **settings: object
    ) -> None:
        encoded = io.BytesIO()
        frames[0].save(encoded, kind, append_images=frames[1:], optimize=False, **settings)
        self._board.image(step, tag, encoded.getvalue(), *frames[0].size)


def _side_by_side(channels: np.ndarray) -> Image.Image:
    """[H, W, C] as one grey image with a white line between channels, oldest frame first."""
    scaled = (channels - channels.min()) / (np.ptp(channels) or 1)
    framed = np.pad(scaled, [(0, 0), (0, 1), (0, 0)], constant_values=1)
    row = np.concatenate(np.moveaxis(framed, -1, 0)[:8], axis=1)[:, :-1]
    zoom = max(1, 160 // len(row))
    return Image.fromarray((row * 255).astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1))
