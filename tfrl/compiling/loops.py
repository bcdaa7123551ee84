"""Many updates in one compiled call, which is what makes small networks fast."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Metrics = dict[str, Any]
_MOST_METRICS = 16


def repeat(
    step: Callable[[Any], Metrics],
    batches: Any,
    until: Callable[[Metrics], tf.Tensor] | None = None,
) -> Metrics:
    """Run `step` on each batch along the first axis, in the graph, and average what it returns.

    `step` returns up to 16 scalars by name. `until` sees them, and can end the loop early.
    """
    count = tf.nest.flatten(batches)[0].shape[0]
    names: list[str] = []

    def body(index: Any, totals: Any, stop: Any) -> tuple[Any, Any, Any]:
        metrics = step(tf.nest.map_structure(lambda each: tf.gather(each, index), batches))
        names[:] = metrics
        # The loop's shapes are fixed before the step has said which metrics it has.
        values = tf.pad(tf.stack(list(metrics.values())), [[0, _MOST_METRICS - len(names)]])
        return index + 1, totals + values, until(metrics) if until else stop

    state = (tf.constant(0), tf.zeros(_MOST_METRICS), tf.constant(False))
    if count == 1:
        done, totals, _ = body(*state)
    else:
        done, totals, _ = tf.while_loop(
            lambda index, _, stop: (index < count) & ~stop, body, state, parallel_iterations=1
        )
    means = totals / tf.cast(done, tf.float32)
    return {name: means[position] for position, name in enumerate(names)}


def take_rows(arrays: Any, rows: tf.Tensor) -> Any:
    """Gather along the first axis of each tensor of a nest."""

    def take(values: tf.Tensor) -> tf.Tensor:
        # XLA vectorises the last axis alone, and a picture has only a few channels there.
        flat = tf.reshape(values, [values.shape[0], -1])
        return tf.reshape(tf.gather(flat, rows), [*rows.shape, *values.shape[1:]])

    return tf.nest.map_structure(take, arrays)


def averaged(results: list[Metrics]) -> Metrics:
    if len(results) <= 1:
        return results[0] if results else {}
    return {name: sum(each[name] for each in results) / len(results) for name in results[0]}
