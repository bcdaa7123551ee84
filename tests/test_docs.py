"""The `sh` and `python` blocks of the docs run, at small sizes, and the docs are current."""

import io
import re
import runpy
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import ROOT, serving

import tfrl
from tfrl.cli.parser import parse

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("models/*/README.md")]
SMALLER = {
    "train": ["--steps", 300, "--no-xla", "--no-media", "--imitation-updates", 32],
    "record": ["--max-episode-steps", 50],
    "resume": ["--steps", 2000],
    "eval": ["--max-episode-steps", 50],
    "play": ["--max-episode-steps", 50],
}


def blocks(page, *kinds):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(kind, text) for kind, text in found if kind in kinds]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "sh", "python")], ids=name_of)
def test_the_page_runs(page, cli, monkeypatch):
    shutil.copytree(ROOT / "models", "models")
    shutil.copy(ROOT / "examples/inventory.py", ".")
    monkeypatch.setattr("sys.stdin", io.StringIO("0\n" * 100))
    client, address = tfrl.Client, None

    def at_the_test_s_port(server=None, model="pong", **settings):
        return client(address, model, **settings)

    monkeypatch.setattr(tfrl, "Client", at_the_test_s_port, raising=False)
    with ExitStack() as stack:
        for kind, text in blocks(page, "sh", "python"):
            if kind == "python":
                named = re.match(r"# (\w+\.py)\n", text)
                path = Path(named[1] if named else "snippet.py")
                path.write_text(text.replace("steps=20_000", "steps=300, xla=False"))
                runpy.run_path(str(path))
                continue
            for line in text.splitlines():
                program, command, *words = shlex.split(line, comments=True)
                assert program == "tfrl"
                if command == "serve":
                    _, address = stack.enter_context(serving(words[0], "log"))
                    continue
                words += ["--server", address] if command == "play" else []
                # So short a run keeps a limit only by chance.
                words += ["--force"] if (page.stem, command) == ("beat-a-rule", "export") else []
                is_game = page.name == "games.md" and command != "train"  # It has its own length.
                done = cli(command, *words, *([] if is_game else SMALLER.get(command, [])))
                assert done.status == 0, f"{line}\n{done.err}"


def test_commands_that_cannot_run_here_at_least_parse():
    Path("my_game.py").write_text("class Game: pass")
    texts = [text for page in PAGES for _, text in blocks(page, "console")]
    lines = [line for text in texts for line in re.findall(r"^\$ tfrl (.*)", text, re.M)]
    assert {parse(shlex.split(line, comments=True))[0] for line in lines} >= {"train", "actor"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]


def test_the_option_reference_is_current():
    generated = runpy.run_path(str(ROOT / "docs/generate_options.py"))["reference"]()
    assert (ROOT / "docs/options.md").read_text(encoding="utf-8") == generated, "run `make docs`"


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [x for x in tfrl.__all__ if f"`{x}" not in page or not getattr(tfrl, x).__doc__] == []
