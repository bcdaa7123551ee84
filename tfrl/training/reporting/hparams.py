"""A run's row in TensorBoard's HParams table, and the table's columns."""

from typing import Any

from tensorboard.plugins.hparams import api_pb2, summary, summary_v2

from tfrl.agents.registry import BUILTIN_AGENTS, options_class
from tfrl.config.config import Config
from tfrl.options.base import Options, value_type
from tfrl.options.env import EnvOptions
from tfrl.options.run import RunOptions

# TensorBoard opens on five options, those marked as differing before the rest. Left to guess
# the columns, it would also bury the score among every other scalar.
_FIRST = ("agent", "env", "seed", "learning_rate", "steps")
_METRICS = ("final/score", "episodes/return_last_20")
_TYPES = {
    bool: api_pb2.DATA_TYPE_BOOL,
    int: api_pb2.DATA_TYPE_FLOAT64,
    float: api_pb2.DATA_TYPE_FLOAT64,
}


def hparams_summaries(config: Config, trial: str) -> list[Any]:
    # One run's columns serve the whole table, so they cover every agent.
    agents = [type(config.options), *map(options_class, BUILTIN_AGENTS)]
    groups: list[type[Options]] = [*agents, EnvOptions, RunOptions]
    types = dict.fromkeys([*_FIRST, "preset"], api_pb2.DATA_TYPE_STRING)
    for group in groups:
        for name, field in group.model_fields.items():
            if name in _FIRST or name not in types:
                types[name] = _TYPES.get(value_type(field), api_pb2.DATA_TYPE_STRING)
    columns = [
        api_pb2.HParamInfo(name=name, type=kind, differs=name in _FIRST)
        for name, kind in types.items()
    ]
    metrics = [api_pb2.MetricInfo(name=api_pb2.MetricName(tag=tag)) for tag in _METRICS]
    row = {
        name: str(value) if types[name] == api_pb2.DATA_TYPE_STRING else value
        for name, value in config.to_values().items()
        if name in types
        if value != "none"
    }
    return [summary.experiment_pb(columns, metrics), summary_v2.hparams_pb(row, trial_id=trial)]
