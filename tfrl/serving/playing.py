"""Playing episodes with a served policy."""

from typing import Any

from tfrl.evaluation.playing import ready
from tfrl.exporting.entrants import entrant, play
from tfrl.options.commands import ConnectionOptions, EpisodeOptions
from tfrl.serving.client import Client
from tfrl.system import seeds


def play_served(connection: ConnectionOptions, options: EpisodeOptions) -> tuple[Any, str]:
    """Returns the result, and its text."""
    options = ready(options)
    with Client(**connection.model_dump(), seed=seeds.sampling_seed(options.seed)) as client:
        result = play(entrant(client, 0, options.sample), options)
        latency = client.latency_ms()
        served = {"model": connection.model, "version": client.version, "latency_ms": latency}
        return result.to_json() | served, (
            f"{result}\nServed by {connection.model} version {client.version}; latency "
            f"{latency['p50']:.2f} ms (p50), {latency['p99']:.2f} ms (p99)."
        )
