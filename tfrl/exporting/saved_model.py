"""Writing a policy as a SavedModel that TF-Serving can run."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.config.config import Config
from tfrl.config.starting import DESCRIPTION_FILE
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import RunError
from tfrl.exporting import messages, tensors
from tfrl.exporting.checksums import write_checksums
from tfrl.exporting.description import WARMUP_FILE, Description, describe_inputs
from tfrl.exporting.saved_policy import SavedModel, SavedPolicy, full_precision
from tfrl.networks.heads import in_reward_units
from tfrl.networks.policy import LivePolicy, PolicyModel
from tfrl.options.base import Tag


@contextmanager
def saved(policy: Any, description: Description, only_action: bool = False) -> Iterator[Path]:
    """A checked SavedModel in a temporary folder, whose plain path TensorFlow can write to."""
    if isinstance(policy, SavedPolicy):
        yield policy.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export")
        try:
            _save(policy.model, description, path, only_action)
        except tf.errors.OpError as error:
            raise RunError(f"Exporting failed: {error.message}.") from None
        write_checksums(path)
        with full_precision():
            _check(policy, description, path)
        yield path


def describe(
    policy: LivePolicy, config: Config, run_id: str, step: int, score: float | None
) -> Description:
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    metric = "eval/rating" if policy.spec.has_rivals else config.run.best_tag
    origin = run_id, created, score, metric, config.run.best_is
    values = config.to_values()
    network = {name: values[name] for name in sorted(config.tagged(Tag.NETWORK))}
    network["network"] = Path(network["network"]).name  # An export travels, and a path should not.
    if config.run.holdout is None and (config.run.logs or config.run.demonstrations):
        network["holdout"] = 0
    policy_facts = config.agent, step, config.env, policy.spec, policy.noise_size
    limits = [list(x) for x in config.run.limits] or None
    return Description(*policy_facts, *origin, network, policy.value_scale(), limits=limits)


def _save(model: PolicyModel, description: Description, path: Path, only_action: bool) -> None:
    spec, text = description.env_spec, description.to_json()
    is_free = {
        x.name: bool(x.rows or (spec.picked and x.role == "mask")) for x in spec.observations
    }
    leaves = {
        x.name: tf.TensorSpec(
            [None, *[None] * is_free[x.name], *x.shape[is_free[x.name] :]], x.dtype, x.name
        )
        for x in spec.observations
    }
    noise = tf.TensorSpec([None, None if spec.picked else model.noise_size], tf.float32, "noise")

    def trace(function: Any, *specs: Any) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    def greedy(observations: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        outputs = in_reward_units(model.greedy(observations), description.value_scale, tf.where)
        return {x.name: outputs[x.name] for x in spec.actions} if only_action else outputs

    def sample(observations: dict[str, tf.Tensor], noise: tf.Tensor) -> dict[str, tf.Tensor]:
        if picked := spec.picked:  # One number for all the choices would broadcast, unnoticed.
            more = tf.shape(observations[picked.name])[1] - picked.shape[0]
            noise = tf.reshape(noise, [tf.shape(noise)[0], model.noise_size + more])
        return model.sample(observations, noise)

    def description_of(dummy: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"description": tf.fill(tf.shape(dummy), text)}

    signatures = {
        messages.DEFAULT_SIGNATURE: trace(greedy, leaves),
        "sample": trace(sample, leaves, noise),
        "describe": trace(description_of, tf.TensorSpec([None], tf.int32, "dummy")),
    }
    for function in signatures.values():
        graph = function.graph.as_graph_def()
        library = graph.library.function
        nodes = [*graph.node, *(node for each in library for node in each.node_def)]
        if any(node.op.startswith("Cudnn") for node in nodes):
            raise RunError(
                "The network uses cuDNN, which a server's CPU cannot run. Give its LSTM and GRU "
                "layers use_cudnn=False."
            )
        if any(each.attr["_XlaMustCompile"].b for each in library):
            raise RunError(
                "The network needs XLA, which TF-Serving turns off. Remove jit_compile, grouped "
                "convolutions and channels_first layers from it."
            )
    # Only the backing variables. Saving the Keras model itself gives a file that loads in
    # Python, and fails in TF-Serving with "Could not find variable".
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    tf.saved_model.save(module, str(path.absolute()), signatures)

    rng = np.random.default_rng(0)
    observations = example_observations(spec, 1, rng)
    requests = [description.request(observations, x, rng) for x in (False, True)]
    (path / WARMUP_FILE).parent.mkdir()
    (path / DESCRIPTION_FILE).write_text(text, encoding="utf-8")
    with tf.io.TFRecordWriter(str(path.absolute() / WARMUP_FILE)) as writer:
        for signature, inputs in [*requests, ("describe", describe_inputs())]:
            record = messages.PredictionLog()
            record.predict_log.request.model_spec.signature_name = signature
            for name, values in inputs.items():
                tensors.encode(values, record.predict_log.request.inputs[name])
            writer.write(record.SerializeToString())


def _check(policy: LivePolicy, description: Description, path: Path) -> None:
    saved, rng = SavedModel(path), np.random.default_rng(0)
    for size, sample in [(1, False), (7, False), (7, True)]:
        observations = example_observations(policy.spec, size, rng)
        signature, inputs = description.request(observations, sample, rng)
        live = (
            policy.sampled(observations, inputs["noise"])
            if sample
            else policy.answer(inputs, False, [])
        )
        for name, values in saved.run(signature, inputs).items():
            if values.shape[:1] != (size,) or not np.allclose(
                values, live[name], 1e-3, 1e-4 * description.unit_of(name)
            ):
                raise RunError(
                    f"The export's `{name}` differs from the live policy's, so it was not "
                    "published. A custom network must be deterministic, and its weights finite."
                )


def example_observations(spec: EnvSpec, size: int, rng: np.random.Generator) -> Observations:
    """Random observations within the space."""
    observations = {}
    for leaf in spec.observations:
        low, high = leaf.bounds()
        start = np.where(np.isfinite(low), low, np.minimum(high, 1) - 2)
        values = rng.uniform(start, np.minimum(high, start + 255), (size, leaf.size))
        values = values if np.dtype(leaf.dtype).kind == "f" else values.round()
        for element, labels in leaf.labels.items():
            values[:, int(element)] = rng.integers(len(labels), size=size)
        if leaf.role == "mask":
            values[:, np.cumsum(spec.choices) - 1] = 1
        observations[leaf.name] = values.astype(leaf.dtype).reshape(size, *leaf.shape)
    return observations
