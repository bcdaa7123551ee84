"""What an export says of itself, and acting through its signatures."""

import json
from dataclasses import dataclass, replace

import numpy as np

from tfrl.core import EnvConfig, EnvSpec, Observations, batch_size
from tfrl.errors import InputError, check_format
from tfrl.stored import from_json, to_json, uses_later_fields
from tfrl.wire.messages import DEFAULT_SIGNATURE

EXPORT_FORMAT = 2
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


@dataclass(frozen=True)
class Description:
    agent: str
    step: int
    env_config: EnvConfig
    env_spec: EnvSpec
    noise_size: int
    run: str | None = None
    """The id of the run that learned it. Older exports lack this and the rest."""
    created: str | None = None
    score: float | None = None
    metric: str | None = None
    """The tag of what `score` measures, such as eval/return_mean."""

    def to_json(self) -> str:
        """In format 1 unless it uses something newer, so that released clients can play it."""
        # Which axis of a picture is which matters only inside the network.
        plain = replace(self, env_spec=self.env_spec.laid_out_as(None))
        return json.dumps(
            {
                "format": EXPORT_FORMAT
                if uses_later_fields(plain) or self.env_config.has_literals
                else 1,
                **to_json(plain),
            }
        )

    @classmethod
    def from_json(cls, text: bytes | str, origin: str) -> "Description":
        try:
            data = json.loads(text)
            check_format(data["format"], EXPORT_FORMAT, origin)
            env = from_json(EnvConfig, data["env_config"])
            return from_json(
                cls, data, env_config=env, env_spec=EnvSpec.from_json(data["env_spec"])
            )
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{origin} does not describe itself as tfrl's exports do ({error!r}). "
                "Make it with `tfrl export`."
            ) from None

    def request(
        self, inputs: Observations, sample: bool, rng: np.random.Generator
    ) -> tuple[str, dict[str, np.ndarray]]:
        """The signature to call for these checked leaves, and all of its inputs."""
        if not sample:
            return DEFAULT_SIGNATURE, inputs
        noise = rng.random((batch_size(inputs), self.noise_size), np.float32)
        return "sample", inputs | {"noise": noise}


def describe_inputs() -> dict[str, np.ndarray]:
    return {"dummy": np.zeros(1, np.int32)}
