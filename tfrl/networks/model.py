"""The base of tfrl's Keras models, each of which is built from a spec and options."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import keras

from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError
from tfrl.options.agent import AgentOptions


class Model(keras.Model):
    def __init__(self, spec: EnvSpec, options: AgentOptions, **settings: Any) -> None:
        """`settings` are the subclass's further arguments, as plain data."""
        super().__init__(autocast=False)
        self._config = partial(_config, spec, options, settings)  # Keras would track a dict.

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        keras.saving.register_keras_serializable("tfrl")(cls)

    def _build_by_calling(self, *inputs: Any) -> None:
        if type(self).build is keras.Model.build:
            self.built = True  # Or Keras would first trace a graph of the same call.
        self(*inputs)

    def get_config(self) -> dict[str, Any]:
        return self._config()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Model":
        """A file may come from anyone, so nothing that it names is imported or called."""
        kinds = {_name(kind): kind for kind in _subclasses(AgentOptions)}
        if config["kind"] not in kinds:
            raise InputError(f"This model's options are {config['kind']}. Import that first.")
        options = kinds[config["kind"]](**config["options"])
        if options.has_own_network:
            raise InputError(
                f"This model's torso is {options.network}. Load its run or its SavedModel."
            )
        return cls.rebuild(EnvSpec.from_json(config["spec"]), options, **config["settings"])

    @classmethod
    def rebuild(cls, spec: EnvSpec, options: AgentOptions, **settings: Any) -> "Model":
        return cls(spec, options, **settings)

    def summary(self, *args: Any, expand_nested: bool = True, **keywords: Any) -> None:
        super().summary(*args, expand_nested=expand_nested, **keywords)


def _config(spec: EnvSpec, options: AgentOptions, settings: dict[str, Any]) -> dict[str, Any]:
    values = {"kind": _name(type(options)), "options": options.model_dump(mode="json")}
    return values | {"spec": spec.to_json(), "settings": settings}


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _subclasses(kind: Any) -> Iterator[Any]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _subclasses(subclass)
