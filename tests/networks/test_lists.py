"""Lists of like things: any order and any number, wherever the policy runs."""

from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from support import serving, small

import tfrl

LEARNS = {"num_envs": 16, "batch_size": 64, "learning_rate": 0.01, "normalize_observations": True}
MANY = np.float32([[[1, x] for x in (-0.9, 0.1, -0.5, 0.3, -0.2, 0.0, 0.9, 0.4, -0.7)]])


def train(agent="ppo", steps=6000, pick="observation", **options):
    return tfrl.train(
        agent, "toy_work:Offers", pick=pick, **small(agent, steps=steps) | LEARNS | options
    )


@pytest.fixture(scope="module")
def picker(tmp_path_factory):
    return train(run_dir=tmp_path_factory.mktemp("picker") / "run")


def test_order_and_padding_change_nothing(picker):
    policy, order = tfrl.load(picker), [4, 8, 0, 2, 6, 1, 3, 7, 5]
    plain, shuffled = policy.predict(MANY), policy.predict(MANY[:, order])
    padded = policy.predict(np.insert(MANY, [0, 9], 0, axis=1))
    np.testing.assert_allclose(shuffled["logits"], plain["logits"][:, order], atol=1e-4)
    np.testing.assert_allclose(padded["logits"][:, 1:-1], plain["logits"], atol=1e-4)
    np.testing.assert_allclose(
        [shuffled["value"], padded["value"]], [plain["value"]] * 2, atol=1e-4
    )
    assert padded["logits"][0, 0] < -1e20


def test_more_rows_than_it_ever_saw_in_python_served_and_as_onnx(picker, cli):
    saved, portable = tfrl.export(picker, "models/p"), tfrl.export(picker, "o", format="onnx")
    with serving("models", "log") as (_, address), tfrl.Client(address, "p") as client:
        for policy in (*map(tfrl.load, (picker, saved, portable)), client):
            assert policy.act(MANY).tolist() == [6]
            assert policy.act([MANY[0, :2], MANY[0, 3:], MANY[0, :1]]).tolist() == [1, 3, 0]
            with pytest.raises(tfrl.InputError, match="no legal action"):
                policy.act(np.zeros((1, 3, 2)))
        assert set(client.act([MANY[0, :2], MANY[0]] * 20, sample=True)[::2]) <= {0, 1}
        assert client.predict(np.zeros((0, 4, 2)))["logits"].shape == (0, 4)
        too_little = {"observation": np.float32(MANY), "noise": np.zeros((1, 1), np.float32)}
        with pytest.raises(grpc.RpcError, match="a number for each of the"):
            client._call(-1, "sample", too_little, [])
        with pytest.raises(tf.errors.InvalidArgumentError):  # As in TF-Serving.
            tfrl.load(saved).saved_model.run("sample", too_little)
        where = ["--server", address, "--model", "p", "--env", "toy_work:Offers"]
        assert cli("play", *where, "--env-arg", "slots=12", "--json").json["mean_return"] > -0.2


@pytest.mark.parametrize(
    ("agent", "arguments", "more"),
    [
        ("ppo", {"kind": "dict", "can_pass": True, "masked": True}, {"other_choices": 1}),
        ("a2c", {"kind": "stacked"}, {"group_size": 4, "env_processes": 2}),
        ("reinforce", {"can_pass": True}, {}),
        ("ppo", {}, {"memory": 4, "memory_window": 4}),
    ],
)
def test_picking_combines_with_the_rest(agent, arguments, more):
    pick = "offers" if arguments.get("kind") == "dict" else "observation"
    end = tfrl.resume(train(agent, 9000, pick, env_arg=arguments, **more), steps=10_000)
    settings = {"env": "toy_work:Offers", "env_arg": arguments | {"slots": 7}, "seed": 0}
    live = tfrl.evaluate(tfrl.load(end), **settings).mean_return
    exported = tfrl.evaluate(tfrl.export(end, "m"), **settings).mean_return
    assert exported == pytest.approx(live) and exported > -0.15


def test_a_replay_agent_reads_a_list_but_cannot_pick():
    arguments = {"env_arg": {"slots": 2}, "steps": 100}
    end = tfrl.train("dqn", "toy_work:Offers", list="observation", **small("dqn", **arguments))
    values = tfrl.load(end).predict(np.concatenate([MANY, MANY[:, ::-1]]))["q_values"]
    np.testing.assert_allclose(values[0], values[1], atol=1e-5)
    with pytest.raises(tfrl.InputError, match="--pick needs ppo"):
        tfrl.train("dqn", "toy_work:Offers", pick="observation")


@pytest.mark.parametrize("kind", ["keras", "litert"])
def test_formats_with_fixed_shapes_refuse_a_list(picker, kind):
    with pytest.raises(tfrl.InputError, match="list"):
        tfrl.export(picker, "m", format=kind)


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("toy_work:Offers", {"pick": "jobs"}, r"There is: observation \[4, 2\]"),
        ("CartPole-v1", {"list": "observation"}, r"needs a Box of \[rows, numbers\]"),
        ("toy_work:Offers", {"list": "observation", "frame_stack": 2}, "--frame-stack"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(env, options, cause):
    with pytest.raises(tfrl.InputError, match=cause):
        tfrl.train(env, run_dir="run", **options)
    assert not Path("run").exists()


def test_an_undeclared_table_gets_a_hint(cli):
    done = cli("train", "toy_work:Offers", "--env-arg", "slots=2", "--steps", 1, "--no-xla")
    assert "--pick observation" in done.err


def test_a_random_player_obeys_a_mask():
    result = tfrl.evaluate("random", env="toy_work:Offers", env_arg={"masked": True}, seed=0)
    assert result.lengths == [5] * 10


def test_a_rule_gets_a_sequence_as_it_was_given_and_shares_the_run_s_declaration(picker):
    def highest(seen):
        assert isinstance(seen["offers"], tuple)
        return np.argmax([x[1] for x in seen["offers"]])

    assert tfrl.evaluate(highest, env="toy_work:Offers", env_arg={"kind": "dict"}).mean_return == 0
    chance, learned = tfrl.evaluate(["random", picker], seed=0)
    assert chance.mean_return < -1 < learned.mean_return
