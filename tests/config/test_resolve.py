import codecs
from pathlib import Path

import pytest
from support import ROOT

from tfrl import InputError
from tfrl.config.config import Config
from tfrl.config.preset import all_presets
from tfrl.config.reading import read_config_file, read_options
from tfrl.config.resolve import resolve
from tfrl.options.agent import AgentOptions
from tfrl.options.base import Tag, option, parse_count, tagged
from tfrl.options.env import EnvOptions
from tfrl.options.uri import without_credentials

TEXT = (
    '# é\nagent = "PPO"\nenv = "CartPole-v1"\nsteps = 1e6\nLearning-Rate = 0.5\nhidden = [8, 4]\n'
)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("cp1252"),
    ],
)
def test_files_work_as_people_save_them(data):
    path = Path("mes réglages.toml")
    path.write_bytes(data)
    config, _ = resolve(None, None, {"config": path})
    assert (config.agent, config.run.steps) == ("ppo", 1_000_000)
    assert (config.options.learning_rate, config.options.hidden) == (0.5, (8, 4))


def test_a_value_in_an_old_code_page_is_not_guessed():
    Path("c.toml").write_text('run_dir = "été"', encoding="cp1252")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_options(Path("c.toml"))


def test_precedence_is_defaults_preset_file_flags():
    Path("c.toml").write_text(
        "epochs = 3\ngamma = 0.5\n[env_arg]\nmap_name = '8x8'\nis_slippery = 1"
    )
    config, _ = resolve(
        "ppo", "FrozenLake-v1", {"config": "c.toml", "gamma": "0.25", "env_arg": ["is_slippery=0"]}
    )
    options = config.options
    assert (options.clip_range, options.gae_lambda, options.epochs, options.gamma) == (
        0.2,
        0.9,
        3,
        0.25,
    )
    assert (config.preset, config.env.args) == (
        "ppo-vectors",
        {"map_name": "8x8", "is_slippery": 0},
    )


@pytest.mark.parametrize("name", all_presets())
def test_every_preset_is_valid_and_its_saved_config_is_accepted_back(name):
    preset = all_presets()[name]
    config, _ = resolve(preset.agent, "CartPole-v1", {"preset": name, "hidden": "none"})
    Path("config.toml").write_text(config.to_toml())
    assert resolve(None, None, {"config": "config.toml"})[0] == config


def test_an_older_run_s_config_takes_no_newer_option_from_its_preset():
    saved = (ROOT / "tests/fixtures/format-1/runs/reinforce/config.toml").read_text()
    Path("old.toml").write_text(saved.replace('preset = "none"', 'preset = "karpathy-mlp"'))
    config, _ = resolve(None, None, {"config": "old.toml"})
    assert config.preset == "karpathy-mlp"
    assert config.options == Config.from_values(read_config_file(Path("old.toml"))).options
    preset, _ = resolve("reinforce", "ALE/Pong-v5", {"preset": "karpathy-mlp"})
    assert preset.options.entropy_schedule != config.options.entropy_schedule


def test_zero_is_a_seed_and_a_missing_one_is_drawn():
    assert resolve("ppo", "CartPole-v1", {"seed": "0"})[0].run.seed == 0
    assert len({resolve("ppo", "CartPole-v1", {})[0].run.seed for _ in range(3)}) == 3


def test_counts():
    assert {parse_count(x) for x in ("1e6", "1_000_000", "1,000,000", 1e6, " 1000000 ")} == {10**6}
    for bad in ("1.5", "nan", "inf", "many", True, "1,5"):
        with pytest.raises(ValueError, match="whole number"):
            parse_count(bad)


def test_env_args_take_their_types():
    pairs = ["a=True", "b=0.5", "c=4x4", "d=[1, 2]", "e=2020-01-01", "f=x=y"]
    args = EnvOptions(env_arg=pairs).env_arg
    assert args == {"a": True, "b": 0.5, "c": "4x4", "d": [1, 2], "e": "2020-01-01", "f": "x=y"}


def test_one_option_under_two_spellings_is_refused():
    Path("c.toml").write_text("num-envs = 1\nnum_envs = 2")
    with pytest.raises(InputError, match="twice"):
        resolve("ppo", "CartPole-v1", {"config": "c.toml"})


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("mongodb://me:s3cret@a:1,b:2/db?tls=true", "mongodb://a:1,b:2/db?tls=true"),
        ("mongodb://me:s3@c/r?et@a/db", "mongodb://a/db"),
        ("mongodb://a/?tlsCertificateKeyFilePassword=s3cret&w=1", "mongodb://a/?w=1"),
        ("me:s3cret@a", "a"),
    ],
)
def test_credentials_are_removed(uri, expected):
    assert without_credentials(uri) == expected


def test_a_tag_stays_on_an_option_that_is_declared_again():
    class Mine(AgentOptions):
        layer_norm: bool = True
        head: str = option("a:b", "A layer.", Tag.USER_CODE)

    assert tagged(Tag.USER_CODE, Mine) == {"network", "head"}
    assert "layer_norm" in tagged(Tag.NETWORK, Mine)


def test_a_config_s_own_values_resolve_to_it_again():
    config, _ = resolve("ppo", "Pendulum-v1", {"init_from": "old", "minutes": 2})
    assert resolve(None, None, config.to_values())[0] == config
