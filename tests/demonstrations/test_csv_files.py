from pathlib import Path

import pytest

import tfrl
from tfrl.core import EnvConfig
from tfrl.demonstrations.csv_files import read_csv
from tfrl.envs.build import build_envs

CLEAN = """episode,observation_0,action,reward,terminated
a,0.5,1,1.25,false
b,-1,1,0,false
a,0.25,0,2,true
"""


def read(content, env="toy_envs:Toy"):
    Path("log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_csv(Path("log.csv"), build_envs(EnvConfig(env), 1).spec)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\n"
        + CLEAN.replace(",", ";").replace(".", ",").upper().replace("A;", "a;").replace("B;", "b;"),
        "Essai n° 3, été\n\n".encode("cp1252") + CLEAN.replace("\n", "\r,,,,\r").encode(),
        CLEAN.replace(",", ", ").replace("observation_0", '"Observation 0"').replace("false", ""),
        "".join(
            f"{note},{line},\n"
            for note, line in zip(["note", '"x, y"', "", "z"], CLEAN.split(), strict=True)
        ),
        CLEAN.replace("b,", CLEAN.split()[0] + "\n# restarted\nb,").replace("-1", "\u22121"),
    ],
)
def test_a_log_as_people_save_it(content):
    first, second = read(content)
    assert first.observations["observation"].tolist() == [[0.5], [0.25]]
    assert (first.actions["action"].tolist(), first.rewards.tolist()) == ([1, 0], [1.25, 2])
    assert (first.terminated, second.terminated, second.observations["observation"][0]) == (
        True,
        False,
        -1,
    )


@pytest.mark.parametrize("number", ["1,200.5", "1.200,5", "1\u00a0200,5"])
def test_separators_of_thousands_where_they_are_plain(number):
    (episode,) = read(f"episode;observation;action;reward\n1;0;1;-{number}\n")
    assert episode.rewards.tolist() == [-1200.5]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("0.25,0", "0.25,2", r"row 4, column action: 2 is outside its space"),
        ("0.25,0", "0.25,0.5", r"row 4, column action: 0.5 does not fit"),
        ("-1", "nan", "row 3, column observation_0: nan is not a finite"),
        ("-1", "", "row 3, column observation_0: '' is not a number"),
        ("-1", '"1,000"', "row 3, column observation_0 has a comma"),
        ("0.5", "0,5", "row 2 has 6 cells"),
        ("b,", ",", "row 3, column episode is empty"),
        ("1.25,false", "1.25,true", "row 2: episode a ends, and goes on"),
        ("observation_0", "obsevation_0", "no column observation_0.*Did you mean"),
        ("reward", "observation_1", "has the column observation_1"),
        ("reward", "action", "column action twice"),
        ("episode", "game", "no header"),
    ],
)
def test_what_does_not_fit_is_named_with_its_place(old, new, said):
    with pytest.raises(tfrl.InputError, match=said):
        read(CLEAN.replace(old, new))
