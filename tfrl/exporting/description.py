"""What an export says of itself, and acting through its signatures."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from tfrl.core.array_spec import MEMORY, SEAT
from tfrl.core.env_spec import EnvConfig, EnvSpec, Observations
from tfrl.core.errors import InputError, check_format
from tfrl.core.policy import VALUES
from tfrl.core.serialization import from_json
from tfrl.exporting.messages import DEFAULT_SIGNATURE

EXPORT_FORMAT = 2
_STORED_AS = {"image_size": "picture_size", "grayscale": "grey"}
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
    best_is: str = "highest"
    network: dict[str, Any] | None = None
    """The options that its weights were learned with, for --init-from."""
    value_scale: float = 1.0
    """What its critic's outputs are multiplied by, to be in the units of the rewards."""
    baseline: dict[str, Any] | None = None
    """How it did beside --baseline, in the evaluation that chose it."""
    limits_missed: str | None = None
    limits: list[list[Any]] | None = None
    """Those that it was trained to keep: each one's key, bound, and 1 for at most or else -1."""

    def to_json(self) -> str:
        env = {_STORED_AS.get(name, name): x for name, x in asdict(self.env_config).items()}
        nested = {"env_config": env, "env_spec": self.env_spec.to_json()}
        return json.dumps(asdict(self) | {"format": EXPORT_FORMAT, **nested})

    @classmethod
    def from_json(cls, text: bytes | str, origin: str) -> "Description":
        try:
            data = json.loads(text)
            check_format(data["format"], EXPORT_FORMAT, origin)
            renamed = {name: data["env_config"].get(key) for name, key in _STORED_AS.items()}
            env = from_json(EnvConfig, data["env_config"], **renamed)
            TypeAdapter(EnvConfig).validate_python(vars(env))
            spec = EnvSpec.from_json(data["env_spec"])
            return from_json(cls, data, env_config=env, env_spec=spec)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{origin} does not describe itself as tfrl's exports do ({error!r:.200}). "
                "Make it with `tfrl export`."
            ) from None

    def breaking_change(self, live: "Description") -> str | None:
        """Why this cannot take the place of the live version under its callers, if it cannot.

        Callers build the environment, so it must be the same one. Its time limit is their own.
        """
        has_environments = live.env_config.id and self.env_config.id  # Logs alone name none.
        for name in ("id", "args", "wrappers", "frames") if has_environments else ():
            old, new = (getattr(x.env_config, name) for x in (live, self))
            if _comparable(old) != _comparable(new):
                return f"it is for another environment ({name} {new!r}, not {old!r})"
        before, after = live.env_spec, self.env_spec
        if after.leaf(SEAT) and not before.leaf(SEAT):
            return "it needs to be told its seat, unlike one trained with --no-seat-input"
        if not after.fits(before) or any(after.leaf(x) != before.leaf(x) for x in (MEMORY, SEAT)):
            return f"it has {after.summary()}, not {before.summary()}"
        return None

    def breaks_a_new_limit(self, limits: Iterable[Any], info: Mapping[str, float]) -> bool:
        """By these means of its episodes. One that it was trained for, it misses only by chance."""
        new = [x for x in limits if list(x) not in (self.limits or ())]
        return any(sign * (info.get(key, bound) - bound) > 0 for key, bound, sign in new)

    def unit_of(self, output: str) -> float:
        """The size beside which a difference in this output is small or large."""
        return self.value_scale if output in VALUES else 1.0

    def request(
        self, inputs: Observations, sample: bool, rng: np.random.Generator
    ) -> tuple[str, dict[str, np.ndarray]]:
        """The signature to call for these checked leaves, and all of its inputs."""
        if not sample:
            return DEFAULT_SIGNATURE, inputs
        return "sample", inputs | {"noise": self.env_spec.noise_for(inputs, self.noise_size, rng)}


def _comparable(value: object) -> str:
    """A lambda gets a new name in every process, which says nothing of what it makes."""
    return re.sub(r"<unnamed>:\w+", "", json.dumps(value, sort_keys=True))


def describe_inputs() -> dict[str, np.ndarray]:
    return {"dummy": np.zeros(1, np.int32)}
