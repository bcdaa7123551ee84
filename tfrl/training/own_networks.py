"""Checking the user's own network as a new run starts, and keeping it in the run."""

import logging

from tfrl.config import trust
from tfrl.config.builder import Learner
from tfrl.config.config import Config
from tfrl.config.network_files import choices_of, file_name, with_contents
from tfrl.core.errors import InputError
from tfrl.runs.directory import RunDirectory
from tfrl.system import imports
from tfrl.system.files import atomically
from tfrl.system.keras_archive import code_in

log = logging.getLogger(__name__)


def with_networks_of(learner: Learner, config: Config) -> Config:
    """The config, with each policy's network as a file if Keras can store it whole."""
    from tfrl.networks import own_network, torso  # They import TensorFlow, now configured.

    models = [
        (x.custom, each.policy.spec)
        for each in learner.everyone
        for x in [
            x for x in own_network.layers_of(each.agent.policy) if isinstance(x, torso.Torso)
        ][:1]
    ]
    for model, _ in models:
        own_network.require_one_mode(model)
    try:
        contents = [own_network.as_file(*each, config.options) for each in models]
        needed = [name for content in contents for name in code_in(content).values()]
    except ValueError as reason:
        contents, needed = [], [config.options.network]
        log.warning(
            "Keras cannot store this network (%s). The run keeps all its weights, and builds it "
            "with %s again, which must stay as it is.", reason, config.options.network,
        )  # fmt: skip
    for name in [x for x in needed if not imports.is_importable(x)][:1]:
        if config.run.workers or config.run.ray:
            raise InputError(f"Other processes cannot import {name}. Move it into a module.")
        log.warning("%s is not in a module, so only this program can load the run.", name)
    return with_contents(config, contents)


def keep_networks(run: RunDirectory, config: Config) -> None:
    for group, content in config.options.network_files.items():
        with atomically(file := run.path / file_name(group)) as staging:
            staging.write_bytes(content)
        trust.approve(choices_of(file))
