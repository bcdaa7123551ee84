"""Policies in C, built by a real compiler. An export compares each with its live policy."""

import re
import subprocess
from pathlib import Path

import pytest
from support import program

import tfrl
from tfrl.exporting import c_file, converting

MASKS_AND_MEMORY = ("a2c", "tasks:Forbidding"), {"action_mask": True, "memory": 4}


@pytest.fixture(autouse=True)
def _compiler():
    program("cc")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (("reinforce", "tasks:Mixed"), {}),
        (("dqn", "tasks:BitFlip"), {"quantiles": 3, "activation": "gelu"}),
        (("ppo", "toy_envs:Spot"), {"network": "patch-cnn", "center_images": True}),
        (("sac", "toy_envs:Bandit"), {"env_arg": "kind=box-float64"}),
        (("td3", "toy_envs:Offsets"), {"normalize_observations": True}),
    ],
)
def test_it_needs_only_the_c_library_and_shows_one_function(trained, task, options):
    path = tfrl.export(trained(*task, **options).export, "files", format="c")
    assert path == Path("files/policy-1.c") and path.with_suffix(".h").exists()
    output_of("cc", "-std=c99", "-Wall", "-Werror", "-c", path, "-o", "policy.o")
    symbols = output_of("nm", "-g", "policy.o")
    assert re.findall(r" [A-TV-Z] _?(\w+)", symbols) == ["policy_act"]
    assert not re.search("alloc|free|open|print", symbols)


def test_it_holds_no_critic_and_says_its_size(trained, cli):
    done = cli("export", trained("ppo").run, "--to", "2 poles.c")
    # 4 inputs, 16 units and 2 actions have 114 weights, and the critic would add 97.
    size = int(re.search(r"POLICY_2_POLES_WEIGHT_BYTES (\d+)", Path("2 poles.h").read_text())[1])
    assert 4 * 114 <= size < 4 * 140 and f"policy_2_poles_act needs {size} bytes" in done.err
    assert "is for a C compiler" in cli("eval", "2 poles.c").err
    Path("2 poles.c").unlink()
    assert "2 poles.h exists" in cli("export", trained("ppo").run, "--to", "2 poles.c").err


def test_a_mask_is_obeyed_and_one_array_can_be_both_memories(trained):
    task, options = MASKS_AND_MEMORY
    policy = tfrl.load(source := trained(*task, **options).export)
    tfrl.export(source, "policy.c")
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "policy.h"
        int main(void) {
            float seen[] = {1}, memory[POLICY_MEMORY_SIZE] = {0};
            bool mask[POLICY_ACTION_MASK_SIZE] = {0, 0, 0, 1, 0};
            int64_t action;
            for (int n = 0; n < 2; n++) policy_act(seen, mask, memory, &action, memory);
            printf("%d %f %f %f %f", (int)action, memory[0], memory[1], memory[2], memory[3]);
        }""")
    output_of("cc", "-O2", "main.c", "policy.c", "-lm")
    memory, mask = [[0] * 4], [[False, False, False, True, False]]
    for _ in range(2):
        memory = (answer := policy.predict([[1]], mask=mask, memory=memory))["next_memory"]
    expected = [answer["action"][0], *memory[0]]
    assert list(map(float, output_of("./a.out").split())) == pytest.approx(expected, abs=1e-5)


def test_a_file_that_acts_differently_is_not_written_unless_no_compiler_can_tell(
    trained, monkeypatch, caplog
):
    monkeypatch.setattr(c_file, "_body", lambda _: "action[0] = 7;")
    with pytest.raises(tfrl.RunError, match="`action` differs"):
        tfrl.export(trained("ppo").export, "files", format="c")
    assert not Path("files").exists()
    monkeypatch.setattr(converting, "find_compiler", lambda: None)
    assert tfrl.export(trained("ppo").export, "files", format="c").exists()
    assert "not compiled or checked" in caplog.text


def test_what_c_cannot_take_is_refused(trained):
    with pytest.raises(tfrl.InputError, match="cannot take a list"):
        tfrl.export(trained("ppo", "toy_work:Offers", pick="observation").run, "policy.c")
    run = trained("dqn", "toy_envs:Everything", normalize_observations=True, quantiles=3).run
    with pytest.raises(tfrl.InputError, match="float16"):
        tfrl.export(run, "policy.c")
