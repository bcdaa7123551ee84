"""Playing episodes with a served policy."""

from typing import Any

from tfrl import seeds
from tfrl.config.commands import ConnectionOptions, EpisodeOptions
from tfrl.core import EnvConfig
from tfrl.errors import InputError
from tfrl.evaluation.playing import play, ready
from tfrl.serving.client import Client


def play_served(connection: ConnectionOptions, options: EpisodeOptions) -> dict[str, Any]:
    options = ready(options)
    with Client(**connection.model_dump(), seed=seeds.sampling_seed(options.seed)) as client:
        described = client.description.env_config
        _refuse_named_code(described, options)
        result = play(client, client.spec, described, options)
        served = {"model": connection.model, "version": client.version}
        return result.to_json() | served | {"latency_ms": client.latency_ms()}


def _refuse_named_code(described: EnvConfig, options: EpisodeOptions) -> None:
    """Importing what a server names would let it run code here."""
    missing = [f"--env {described.id}"] if ":" in described.id and not options.env else []
    if not options.wrapper:
        missing += [f"--wrapper {name}" for name in described.wrappers]
    if missing:
        raise InputError(
            "The model's environment is custom code, and tfrl never imports what a server names. "
            f"If you trust it and have it here, add: {' '.join(missing)}"
        )
