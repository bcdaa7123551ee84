"""The model card and the video that the Hugging Face Hub shows. Uploading is left to `hf`."""

import importlib.metadata
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfrl.core.errors import InputError
from tfrl.core.measures import against_baseline
from tfrl.evaluation.contestants import Trained
from tfrl.evaluation.results import Evaluation
from tfrl.exporting import entrants
from tfrl.options.commands import EpisodeOptions
from tfrl.system.files import atomically, write_text

log = logging.getLogger(__name__)

CARD, VIDEO = "README.md", "replay.mp4"
_MARK = "<!-- `tfrl export --card` replaces this file, unless you delete this line. -->"
_SEED = 0


def require_replaceable(folder: Path, force: bool) -> None:
    card, video = folder / CARD, folder / VIDEO
    is_ours = card.is_file() and _MARK.encode() in card.read_bytes()
    if not (force or is_ours) and (card.exists() or video.exists()):
        mine = card if card.exists() else video
        raise InputError(f"{mine} is your own. Move it away, or add --force to replace it.")


class Card(NamedTuple):
    description: Any
    result: Evaluation | None
    video: Path

    def write(self, folder: Path, export: Path) -> None:
        if self.video.exists():
            with atomically(folder / VIDEO) as staging:
                shutil.copyfile(self.video, staging)
        else:
            (folder / VIDEO).unlink(missing_ok=True)  # It would be another version's.
        write_text(folder / CARD, f"---\n{self._metadata()}---\n\n{_MARK}\n\n{self._text(export)}")

    def _metadata(self) -> str:
        """Each value is JSON, which YAML reads too."""
        env, task = self.description.env_config.id, "reinforcement-learning"
        values: dict[str, Any] = {"library_name": "tfrl", "pipeline_tag": task}
        values["tags"] = [*filter(None, [env]), task, f"deep-{task}", "tensorflow"]
        if self.result:
            metric = {"type": "mean_reward", "name": "mean_reward", "value": self._score()}
            dataset = {"name": env, "type": re.sub(r"[^A-Za-z0-9_.-]", "-", env)}  # The Hub's rule.
            facts = {"task": {"type": task, "name": task}, "dataset": dataset}
            results = [facts | {"metrics": [metric | {"verified": False}]}]
            values["model-index"] = [{"name": self.description.agent.upper(), "results": results}]
        return "".join(f"{key}: {json.dumps(x)}\n" for key, x in values.items())

    def _score(self) -> str:
        assert self.result is not None
        return f"{self.result.mean_return:.2f} +/- {np.std(self.result.returns):.2f}"

    def _text(self, export: Path) -> str:
        said, spec = self.description, self.description.env_spec
        task = _code(said.env_config.id) if said.env_config.id else "logs"
        lines = [
            f"# {_code(said.agent)} on {task}",
            f"The export {_code(export.name)} is a policy of tfrl's, after {said.step:,} steps.",
        ]
        if self.result:
            against = " against a random player" * spec.has_rivals
            lines.append(
                f"Over {len(self.result.returns)} episodes{against}, with seed {_SEED}, its return "
                f"was {self._score()} (mean and standard deviation)."
            )
        if said.baseline:
            shown = said.baseline | {
                "policy_info": {_code(k): x for k, x in said.baseline["policy_info"].items()}
            }
            shown["info"] = {_code(key): x for key, x in said.baseline["info"].items()}
            lines.append(f"It was chosen in training by these episodes. {against_baseline(shown)}")
        lines.append(f"It takes {_code(spec.summary())}.")
        for leaf in (*spec.inputs, *spec.actions):
            for element, labels in leaf.labels.items():
                heading, meanings = leaf.columns[int(element)], ", ".join(map(_code, labels))
                lines.append(f"In {leaf.name}, {_code(heading)} is a code from 0, for {meanings}.")
        if export.suffix == ".keras":
            keras = f"Keras {importlib.metadata.version('keras')} or later"
            return "\n\n".join([*lines, f"Open it with `keras.saving.load_model`, in {keras}.\n"])
        if export.suffix == ".c":
            return "\n\n".join([*lines, "It is C99, and its header declares the function.\n"])
        commands = ["hf download USER/NAME --local-dir policy", "tfrl eval policy"]
        commands += ["tfrl serve policy"] * export.is_dir()
        return "\n\n".join([*lines, "\n".join(["```text", *commands, "```\n"])])


@contextmanager
def prepared(source: Path, policy: Any) -> Iterator[Card]:
    """Play and record first, so that a failure leaves no export without its card."""
    env, options = policy.description.env_config, EpisodeOptions(seed=_SEED)
    game, player = policy.spec.game, Trained([policy], path=source)
    against = "random" if game and len(game.groups) > 1 else None
    with tempfile.TemporaryDirectory() as folder:
        result, video = (
            entrants.play(player, options, against) if env.id else None,
            Path(folder, VIDEO),
        )
        try:
            entrants.record_one(player, options, against, video)
        except InputError as error:
            log.warning("The card gets no video. %s", error)
        yield Card(policy.description, result, video)


def _code(text: str) -> str:
    """Whatever a user named stays plain text in Markdown."""
    return "`" + re.sub(r"[`\s]+", " ", text) + "`"
