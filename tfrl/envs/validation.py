"""Checking what an environment hands over against what it declared."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from tfrl.core.array_spec import MASK, ArraySpec, joined_mask
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError, RunError, UserCodeError
from tfrl.core.measures import is_number
from tfrl.envs.wrappers import mask_method

log = logging.getLogger(__name__)

_CHECKS_BETWEEN_BOUNDS = 101
_warned_of_bounds, _warned_of_masks = set[str](), set[str]()
_OLD_GYM = (
    "That is the old Gym interface: see gymnasium.farama.org/introduction/migration_guide, or wrap "
    "it with shimmy's GymV21CompatibilityV0."
)


class StepValidator:
    """Reads one kind of environment. Each method accepts the harmless, and explains the rest."""

    def __init__(self, name: str, spec: EnvSpec) -> None:
        self._name, self._spec = name, spec
        self._discrete = [leaf for leaf in spec.inputs if leaf.kind == "discrete"]
        self._bounds = {leaf.name: leaf.bounds() for leaf in self._discrete}
        self._checks, self._has_mask = 0, spec.leaf(MASK) is not None

    def reset(self, result: Any) -> tuple[Any, Mapping[str, Any]]:
        if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
            raise self.fault(f"{_kind(result)} from reset(), not (observation, info). {_OLD_GYM}")
        return result[0], result[1] or {}

    def step(self, result: Any) -> tuple[Any, Any, Any, Any, Mapping[str, Any]]:
        if not isinstance(result, tuple | list) or len(result) != 5:
            advice = _OLD_GYM if isinstance(result, tuple) and len(result) == 4 else "Return those."
            raise self.fault(
                f"{_kind(result)} from step(), not (observation, reward, terminated, truncated, "
                f"info). {advice}"
            )
        if not _is_info(result[4]):
            raise self.fault(f"{_kind(result[4])} as its info. Return a dict, even an empty one.")
        return *result[:4], result[4] or {}  # type: ignore[return-value]

    def scalars(self, value: Any, what: str, count: int = 1) -> np.ndarray:
        """`count` rewards or flags, as floats."""
        array = np.asarray(value, object if isinstance(value, list | tuple) else None)
        is_numeric = array.dtype.kind in "biuf" or all(is_number(x) for x in array.ravel())
        if array.size != count or not is_numeric:
            raise self.fault(f"{_kind(value)} as its {what}. Return one number for each step.")
        values = array.astype(np.float64).reshape(count)
        if what != "reward" and not np.isin(values, (0, 1)).all():
            raise self.fault(f"{value!r:.40} as `{what}`. Return True or False, after the reward.")
        return values

    def inputs(self, observation: Any, batch: tuple[int, ...]) -> Observations:
        return {leaf.name: self._part(leaf, observation, batch) for leaf in self._spec.inputs}

    def leaves(
        self, observation: Any, mask: Any, batch: tuple[int, ...] = (), ended: Any = False
    ) -> Observations:
        """With no `mask`, the observation's entry serves. An episode that `ended` needs neither."""
        spec = self._spec
        leaves = self.inputs(observation, batch)
        if self._has_mask:
            if mask is None and spec.observes_mask:
                mask = observation[MASK]
            if mask is None and np.all(ended):
                mask = np.ones((*batch, sum(spec.choices)), bool)
            leaves[MASK] = self.mask(mask, batch)
        return leaves

    def mask(self, given: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        if given is None:
            raise InputError(
                f"--action-mask needs `{MASK}` in the info or the observation of every reset and "
                f"step, or an action_masks() method, and {self._name} gave neither. Add one, or "
                "use --no-action-mask."
            )
        if isinstance(given, list) and given and np.ndim(given[0]) > 0:
            given = tuple(given)
        is_nested = isinstance(given, tuple | Mapping)
        mask = joined_mask(self._spec.actions, given, batch) if is_nested else np.asarray(given)
        shape = (*batch, sum(self._spec.choices))
        if mask.shape != shape and not (mask.size == math.prod(shape) and self._is_table(mask)):
            raise self.fault(
                f"an action mask of shape {mask.shape}, not {shape}. Give it one entry for each "
                "choice, or use --no-action-mask."
            )
        if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
            raise self.fault(
                "an action mask that is not all 0 and 1. Make True or 1 mean legal, or use "
                "--no-action-mask."
            )
        return mask.reshape(shape).astype(bool, copy=False)

    def note_mask(self, spec: EnvSpec) -> None:
        """A step has shown one."""
        is_known = self._has_mask or "masks" in spec.capabilities or self._name in _warned_of_masks
        if spec.choices and not is_known:
            _warned_of_masks.add(self._name)
            log.warning("The mask of %s is not obeyed, since its reset gives none.", self._name)

    def check(self, observations: Observations, ended: Any = False) -> None:
        """What is cheaper to check for a whole batch. No action is needed where it has `ended`."""
        for name, values in observations.items():
            if values.dtype.kind == "f":
                self.require_finite(values, name)
        for leaf in self._discrete:
            (low, high), values = self._bounds[leaf.name], observations[leaf.name]
            flat = values.reshape(len(values), -1)
            if np.count_nonzero(outside := (flat < low) | (flat > high)):
                raise self.fault(
                    f"{flat[outside][0]} in {leaf.name}, but its space is from {leaf.low} to "
                    f"{leaf.high}. Make the two agree."
                )
        if self._checks % _CHECKS_BETWEEN_BOUNDS == 1 and self._name not in _warned_of_bounds:
            self._warn_of_bounds(observations)
        self._checks += 1
        if MASK in observations and (stuck := self._spec.nothing_legal(observations[MASK])).any():
            if (stuck & ~np.asarray(ended)).any():
                raise self.fault(
                    "an action mask with nothing legal, in a state that needs an action. End the "
                    "episode there, or keep one action, such as doing nothing, always legal."
                )
            observations[MASK][stuck] = True  # So that a bootstrap has an action to score.

    def require_finite(self, values: np.ndarray, what: str) -> None:
        if np.count_nonzero(np.isfinite(values)) < values.size:  # Quicker than `all`.
            raise self.fault(
                f"NaN or infinity in its {what}. Fix the environment, or clip the value with a "
                "wrapper."
            )

    def image(self, drawn: Any) -> np.ndarray:
        image = np.asarray(drawn) if isinstance(drawn, np.ndarray) else np.zeros(0)
        image = image[..., None] if image.ndim == 2 else image
        if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
            raise InputError(
                f"{self._name} draws no image: render() must return an RGB array of the shape "
                f"(height, width, 3), not {_kind(drawn)}."
            )
        is_fractions = image.dtype.kind in "fb" and image.max() <= 1
        if image.dtype != np.uint8 and not 0 <= image.min() <= image.max() <= 255:
            raise InputError(f"{self._name} draws colours outside 0 to 255. Return uint8.")
        colours = image[..., [0, 0, 0] if image.shape[2] == 1 else slice(3)]
        return np.ascontiguousarray(colours * 255.0 if is_fractions else colours, np.uint8)

    def fault(self, what: str) -> RunError:
        return RunError(f"The environment {self._name} returned {what}")

    def _warn_of_bounds(self, observations: Observations) -> None:
        """Many good environments overstep a Box a little, and training does not rely on it."""
        for leaf in self._spec.inputs:
            values = observations[leaf.name]
            if leaf.dtype != "uint8" and (outside := leaf.outside(values)).any():
                _warned_of_bounds.add(self._name)
                log.warning(
                    "%s returned %g in %s, beyond the bounds that its space declares. It is used "
                    "as it is. Widen the space, or clip the value.",
                    self._name, values.ravel()[outside.argmax()], leaf.name,
                )  # fmt: skip
                return

    def _is_table(self, mask: np.ndarray) -> bool:
        """Whether it has one row for each element of the action, or only spare axes."""
        choices = self._spec.choices
        return mask.shape[-1:] == (sum(choices),) or {*choices} == {*mask.shape[-1:]}

    def _part(self, leaf: ArraySpec, observation: Any, batch: tuple[int, ...]) -> np.ndarray:
        """One leaf of an observation, with its declared shape, and values that its dtype holds."""
        try:
            for key in leaf.path:
                observation = observation[key]
            value = np.asarray(observation)
        except (KeyError, IndexError, TypeError, ValueError):
            raise self.fault(
                f"an observation with no array at {leaf.path}, where its space declares one. "
                "Make the two agree."
            ) from None
        shape = (*batch, *leaf.shape)
        if value.shape != shape:
            if [n for n in value.shape if n != 1] != [n for n in shape if n != 1]:
                raise self.fault(
                    f"{leaf.name} with shape {value.shape}, but its space declares {shape}. "
                    "Make the two agree."
                )
            value = value.reshape(shape)
        return value if value.dtype == leaf.dtype else self._cast(leaf, value)

    def _cast(self, leaf: ArraySpec, value: np.ndarray) -> np.ndarray:
        if value.dtype.kind not in "biuf" and not all(map(is_number, value.ravel())):
            raise self.fault(f"{value.ravel()[0]!r:.40} in {leaf.name}. Return numbers.")
        if leaf.role == "mask":
            return self.mask(value, value.shape[:-1])
        if leaf.dtype.startswith("float"):
            return value  # Storing it rounds it. What overflows is then caught as infinite.
        with np.errstate(all="ignore"):
            cast = value.astype(leaf.dtype)
        if np.count_nonzero(changed := cast != value):
            raise self.fault(
                f"{value[changed][0]} in {leaf.name}, which its space's {leaf.dtype} cannot hold. "
                "Declare a float32 Box, or scale and round the values."
            )
        return cast


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, RunError):
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"{name} needs another package: {error}") from None
    except Exception as error:
        raise UserCodeError(f"The environment {name} raised {error!r}") from error


def offered_mask(info: Any, method: Callable[[], Any] | None) -> Any:
    """The mask in an `info`, or else that of the environment's `action_masks`, or else None."""
    mask = info.get(MASK) if isinstance(info, Mapping) else None
    return method() if mask is None and method else mask


def offers_mask(env: Any) -> bool:
    """Whether it has one outside its observations. Finding out may take a reset."""
    return bool(mask_method(env)) or offered_mask(env.reset(seed=0)[-1], None) is not None


def noting_masks(spec: EnvSpec, info: Mapping[str, Any], method: object) -> EnvSpec:
    """With the capability "masks", if a reset offered one that was not asked for."""
    is_offered = method or info.get(MASK) is not None or spec.observes_mask
    if is_offered and spec.choices and not spec.leaf(MASK):
        return replace(spec, capabilities=spec.capabilities | {"masks"})
    return spec


def _is_info(value: Any) -> bool:
    return value is None or isinstance(value, Mapping)


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return f"{len(value)} values" if isinstance(value, tuple | list) else f"{value!r:.40}"
