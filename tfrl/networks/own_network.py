"""The user's own Keras model: a copy for each torso, and the file that a run keeps it in."""

import inspect
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, UserCodeError
from tfrl.networks.encoder import Encoder
from tfrl.options.agent import AgentOptions
from tfrl.system import imports
from tfrl.system.keras_archive import code_in

_WRAPPER, _ADAPTED = "tfrl_layer", keras.layers.Normalization
_AMOUNTS_OF_NOISE = ("rate", "stddev", "dropout", "recurrent_dropout")


def own_network(spec: EnvSpec, options: AgentOptions) -> Any:
    """A built model that shares no trainable weight with the user's, or with another torso's."""
    example = _example(spec, options)
    if content := options.network_files.get(spec.game.group if spec.game else 0):
        return _built(_from_file(content), example)
    source = imports.resolve(options.network)
    if not isinstance(source, keras.Layer):
        source, again = (_made(options.network, source, example) for _ in range(2))
        if {*map(id, layers_of(source))}.isdisjoint(map(id, layers_of(again))):
            return _built(source, example)
    return _copy(_built(source, example), example)


def expects_raw_inputs(spec: EnvSpec, options: AgentOptions) -> bool:
    """Whether it comes with weights of its own, or scales its inputs itself."""
    source = imports.resolve(options.network)
    if isinstance(source, keras.Layer):
        return True
    try:
        model = _made(options.network, source, _example(spec, options))
    except UserCodeError:  # It wants other shapes, or fails again when the run is built.
        return False
    scalers = keras.layers.Normalization, keras.layers.Rescaling
    # A bias starts with one value throughout, or in an LSTM with two.
    is_trained = any(x.ndim == 1 and len(np.unique(x.numpy())) > 2 for x in model.weights)
    return is_trained or any(not x.trainable or isinstance(x, scalers) for x in layers_of(model))


def require_one_mode(model: Any) -> None:
    """The policy that is updated must be the one that acted, and the one that is served."""
    for layer in layers_of(model) if model.trainable_weights else ():
        kind = next(x.__name__ for x in type(layer).__mro__ if x.__module__.startswith("keras."))
        has_amount = any(getattr(layer, name, 0) for name in _AMOUNTS_OF_NOISE)
        is_noisy = (
            kind not in ("Layer", "Model") and hasattr(layer, "seed_generator") and has_amount
        )
        is_stateful = kind in ("BatchNormalization", "SpectralNormalization")
        if layer.trainable and (is_noisy or is_stateful or kind.startswith("Rand")):
            raise InputError(
                f"The network's {kind} layer '{layer.name}' acts otherwise in training, and a "
                "policy always runs in inference mode. Take that out (LayerNormalization works), "
                "or freeze the layer with `trainable = False`."
            )


def as_file(model: Any, spec: EnvSpec, options: AgentOptions) -> bytes:
    """Raises ValueError, saying why, unless the file opens safely and gives the same model."""
    example, whole = _example(spec, options), model
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            if not isinstance(model, keras.Model):
                inputs = keras.tree.map_structure(lambda x: keras.Input(x.shape[1:]), example)
                whole = keras.Model(inputs, model(inputs, training=False), name=_WRAPPER)
            whole.save(path := Path(folder, "network.keras"))
            copy = _from_file(content := path.read_bytes())
            _require_alike(model, copy, example)
    except Exception as error:
        raise ValueError(_first_line(error)) from None
    return content


def layers_of(model: Any) -> list[Any]:
    """Itself too."""
    return list(model._flatten_layers())


def _example(spec: EnvSpec, options: AgentOptions) -> Any:
    """Random numbers in the shapes of a torso's inputs."""
    blank = {x.name: np.zeros((2, *x.shape), x.dtype) for x in spec.observations}
    rng, encoded = np.random.default_rng(0), Encoder(spec, options)(blank)
    inputs = {
        x.name: tf.constant(rng.random(encoded[x.name].shape, np.float32)) for x in spec.inputs
    }
    return inputs if len(inputs) > 1 else inputs.popitem()[1]


def _shapes(example: Any) -> Any:
    return keras.tree.map_structure(lambda x: tuple(x.shape[1:]), example)


def _made(name: str, factory: Any, example: Any) -> Any:
    try:
        first = [*inspect.signature(factory).parameters.values()][:1]
        wants_shapes = any(
            x.kind <= x.POSITIONAL_OR_KEYWORD and (x.default is x.empty or "input_shape" in x.name)
            for x in first
        )
        network = factory(_shapes(example)) if wants_shapes else factory()
    except Exception as error:
        raise UserCodeError(f"Building the network {name} failed: {error!r}") from error
    if not isinstance(network, keras.Layer):
        raise InputError(f"--network {name} must give a Keras layer or model, not {type(network)}.")
    return network


def _built(model: Any, example: Any) -> Any:
    try:
        features = model(example, training=False)
    except Exception as error:
        raise UserCodeError(
            f"The network cannot read observations of shape {_shapes(example)}: "
            f"{_first_line(error)}"
        ) from error
    if not tf.is_tensor(features):
        raise InputError("The network must return one tensor of features. Join its outputs.")
    return model


def _copy(model: Any, example: Any) -> Any:
    @cache  # A layer that is used twice stays one layer.
    def cloned(layer: Any) -> Any:
        if isinstance(layer, keras.Sequential) or hasattr(layer, "_nodes_by_depth"):
            return keras.models.clone_model(layer, clone_function=cloned)
        # A lambda's config loses the names that it uses.
        is_shared = isinstance(layer, keras.layers.Lambda)
        return layer if is_shared else type(layer).from_config(layer.get_config())

    try:
        with keras.saving.custom_object_scope(_code_of(model)):
            copy = cloned(model)
            for ours, theirs in zip(*(_of_kind(x, _ADAPTED) for x in (copy, model)), strict=False):
                if not ours.built:  # Or its statistics would be left in a graph of Keras's.
                    ours.build_from_config(theirs.get_build_config())
            copy(example, training=False)
        if not {*map(id, copy.trainable_weights)}.isdisjoint(map(id, model.weights)):
            raise ValueError("a new one has the very same trainable layers")
        for ours, theirs in zip(*(_of_kind(x, keras.Layer) for x in (copy, model)), strict=True):
            ours.trainable = theirs.trainable
        for ours, theirs in zip(copy.weights, model.weights, strict=True):
            ours.regularizer, ours.constraint = theirs.regularizer, theirs.constraint
        copy.set_weights(model.get_weights())
        for layer in layers_of(copy):
            getattr(layer, "finalize_state", tuple)()
        _require_alike(model, copy, example)
    except Exception as error:
        raise InputError(
            f"Each network needs its own copy of '{model.name}', and Keras cannot make one: "
            f"{_first_line(error)}. Give its classes a `get_config`, or name a function that "
            "builds a new model each time."
        ) from None
    return copy


def _code_of(model: Any) -> dict[str, Any]:
    """The user's layers, and their activations, regularisers and the like."""
    parts = [x for layer in layers_of(model) for x in (layer, *vars(layer).values()) if callable(x)]
    kinds = [x if inspect.isfunction(x) else type(x) for x in parts]
    return {x.__name__: x for x in kinds if not x.__module__.startswith(("keras.", "builtins"))}


def _of_kind(model: Any, kind: type) -> list[Any]:
    inputs = keras.layers.InputLayer
    return [x for x in layers_of(model) if isinstance(x, kind) and not isinstance(x, inputs)]


def _from_file(content: bytes) -> Any:
    code = {key: imports.resolve(name) for key, name in code_in(content).items()}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (path := Path(folder, "network.keras")).write_bytes(content)
        try:
            model = keras.saving.load_model(path, code, compile=False, safe_mode=True)
        except Exception as error:
            raise InputError(f"Keras cannot open the network: {_first_line(error)}") from None
    return model.layers[-1] if model.name == _WRAPPER else model


def _require_alike(model: Any, copy: Any, example: Any) -> None:
    is_alike = np.allclose(
        copy(example, training=False), model(example, training=False), 1e-4, 1e-5
    )
    layouts = [
        [(tuple(x.shape), x.trainable, not x.regularizer) for x in each.variables]
        for each in (model, copy)
    ]
    if not is_alike or layouts[0] != layouts[1]:
        raise ValueError("one that is made from its config is not the same")


def _first_line(error: Exception) -> str:
    """Keras puts the cause in bold, among many lines."""
    text = str(error).rpartition("\x1b[1m")[2].partition("\x1b")[0].strip()
    return text.partition("\n")[0][:300].rstrip(".") or repr(error)
