"""What an export says of itself, and acting through its signatures."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrl.core import EnvConfig, EnvSpec, batch_size
from tfrl.errors import InputError, check_format
from tfrl.stored import from_json, to_json
from tfrl.wire.messages import DEFAULT_SIGNATURE

EXPORT_FORMAT = 1
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


@dataclass(frozen=True)
class Description:
    agent: str
    step: int
    env_config: EnvConfig
    env_spec: EnvSpec
    noise_size: int

    def to_json(self) -> str:
        return json.dumps({"format": EXPORT_FORMAT, **to_json(self)})

    @classmethod
    def from_json(cls, text: bytes, origin: str) -> "Description":
        try:
            data = json.loads(text)
            check_format(data["format"], EXPORT_FORMAT, origin)
            env = from_json(EnvConfig, data["env_config"])
            return from_json(
                cls, data, env_config=env, env_spec=EnvSpec.from_json(data["env_spec"])
            )
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(
                f"{origin} does not describe itself as tfrl's exports do ({error!r}). "
                "Make it with `tfrl export`."
            ) from None

    def request(
        self, observations: Any, sample: bool, rng: np.random.Generator
    ) -> tuple[str, dict[str, np.ndarray]]:
        """The signature to call for these observations, and its inputs."""
        inputs = self.env_spec.batch(observations)
        if not sample:
            return DEFAULT_SIGNATURE, inputs
        noise = rng.random((batch_size(inputs), self.noise_size), np.float32)
        return "sample", inputs | {"noise": noise}


def describe_inputs() -> dict[str, np.ndarray]:
    return {"dummy": np.zeros(1, np.int32)}
