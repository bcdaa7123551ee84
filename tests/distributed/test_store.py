"""Against a real mongod."""

import logging
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np
import pytest
import toy_networks
from support import TFRL, build, env_for, flags, points_of, running, small, wait_for

import tfrl
from tfrl.config.resolve import resolve
from tfrl.distributed import queue as queue_module
from tfrl.distributed import records
from tfrl.distributed.actor import act_for_store
from tfrl.distributed.queue import Queue
from tfrl.distributed.store import Store
from tfrl.distributed.store_source import StoreSource
from tfrl.experience.rollout import Request
from tfrl.options.commands import ActorOptions
from tfrl.runs.progress import Counters
from tfrl.training.budget import Budget
from tfrl.training.limits import Prices
from tfrl.training.loop import updates


@pytest.fixture
def store(uri):
    with Store(uri, "default") as opened:
        yield opened


def new_queue(store, size=3, run="run"):
    queue = Queue(store, run, size)
    queue.create_indexes()
    return queue


def test_racing_actors_cannot_overfill_and_racing_learners_share_nothing(store):
    queue = new_queue(store)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda n: queue.offer(f"b{n}", b"x", 1), range(8))) == 3
        claimed = [x["_id"] for x in pool.map(queue.claim, "abcdefgh") if x]
    assert sorted(claimed) == sorted(store.blob_names()) and len(claimed) == 3


def test_a_batch_stays_until_it_is_learned_and_a_lease_lapses(store, monkeypatch):
    queue, payload = new_queue(store), os.urandom(17 * 2**20)
    assert queue.offer("big", payload, 1) and queue.offer("big", payload, 1)
    assert (queue.claim("first")["_id"], queue.claim("second")) == ("big", None)
    monkeypatch.setattr(queue_module, "LEASE_SECONDS", 0)
    assert store.get_blob(queue.claim("second")["_id"]) == payload
    queue.settle("big", "learned", step=10)
    assert (store.get_blob("big"), queue.claim("third"), len(queue.free_slots())) == (None, None, 3)


class Learner:
    def __init__(self, uri, step=0, run="run", **options):
        built, self.collector = build("ppo")
        self.request, self.model = built.agent.request(0, 1), built.agent.policy
        config, _ = resolve("ppo", "CartPole-v1", small("ppo", store=uri, max_lag=1, **options))
        self.source = StoreSource(config, built.policy.spec, self.model, run, step)

    def payload(self, version):
        arrays = self.collector.collect(self.request).to_arrays()
        return records.pack(arrays | {"policy_version": np.array(version)})

    def collect_with_new_weights(self):
        self.model.set_weights([x + 0.01 for x in self.model.get_weights()])
        return self.source.collect(self.request)


def test_every_batch_is_accounted_for_across_a_rollback(uri, store):
    first, queue = Learner(uri), Queue(store, "run", 4)
    assert [first.collect_with_new_weights() for _ in range(2)] == [None, None]
    for name, payload in [
        ("old", first.payload(1)),
        ("bad", b"?"),
        ("good", first.payload(2)),
        ("left", first.payload(3)),
    ]:
        assert queue.offer(name, payload, 0)
    assert first.collect_with_new_weights().policy_version == 2
    metrics = first.source.learned(32)
    assert [metrics[f"store/{x}"] for x in ("lag", "dropped", "malformed", "learned")] == [
        1,
        1,
        1,
        1,
    ]
    assert store.get_blob("bad") == b"?"
    assert len(store.blob_names(kind="weights")) == 2
    first.source.close(finished=False)

    second = Learner(uri, step=0)
    assert store.get_blob(store.read()["weights"])
    assert second.collect_with_new_weights() is None
    assert store.read()["version"] == 4
    assert queue.tally() == {
        "queued": 0,
        "claimed": 0,
        "learned": 0,
        "dropped": 2,
        "malformed": 1,
        "rolled_back": 1,
    }
    second.source.close(finished=True)


def test_a_slow_batch_does_not_age_while_a_timed_learner_waits(uri, store):
    built, collector = build("ppo", epsilon_start=0.5, epsilon_fraction=1)
    config, _ = resolve("ppo", "CartPole-v1", small("ppo", store=uri, max_lag=0, minutes=10))
    counters = Counters(step=1000)
    source = StoreSource(config, built.policy.spec, built.agent.policy, "run", 0)
    budget = Budget(config.run, counters, {"seconds": 1})
    loop = updates([built.agent], config.options, source, counters, budget, Prices([]))
    assert [next(loop) for _ in range(3)] == [(0, {}, None)] * 3
    arrays = collector.collect(Request(16)).to_arrays() | {"policy_version": np.array(1)}
    Queue(store, "run", 4).offer("slow", records.pack(arrays), 1)
    assert (next(loop)[1]["store/lag"], counters.step) == (0, 1032)
    source.close(finished=True)


def test_studies_do_not_mix_and_a_live_one_is_not_taken(uri, store, cli):
    mine, other = Learner(uri), Learner(uri, run="other", study="b.$c")
    assert mine.collect_with_new_weights() is other.collect_with_new_weights() is None
    Queue(store, "run", 4).offer("mine", mine.payload(1), 1)
    assert other.collect_with_new_weights() is None
    assert mine.collect_with_new_weights() is not None
    refused = cli("train", "ppo", "CartPole-v1", "--store", uri)
    assert (refused.status, "Another learner" in refused.err) == (2, True)
    for learner in (mine, other):
        learner.source.close(finished=True)


def test_every_agent_learns_from_an_actor_that_came_first(uri, agent, caplog):
    caplog.set_level(logging.INFO, "tfrl")
    with ThreadPoolExecutor(1) as pool:
        actor = pool.submit(act_for_store, ActorOptions(store=uri))
        wait_for(lambda: "has not begun" in caplog.text)
        result = tfrl.train(agent, env_for(agent), **small(agent, steps=400, store=uri))
        assert actor.result(60)["steps"] >= result.steps >= 400
    assert {
        "store/lag",
        "store/queue_depth",
        "store/live_actors",
        "losses/total",
    } <= result.metrics.keys()
    assert act_for_store(ActorOptions(store=uri))["batches"] == 0
    assert "has ended" in caplog.text


def test_an_actor_can_wait_past_an_ended_run(uri):
    Learner(uri).source.close(finished=True)
    with ThreadPoolExecutor(1) as pool:
        actor = pool.submit(act_for_store, ActorOptions(store=uri, wait=True))
        tfrl.train("ppo", "CartPole-v1", **small("ppo", steps=32, store=uri))
        assert actor.result(60)["batches"] >= 1


def test_custom_code_needs_the_actor_s_consent_and_credentials_stay_secret(guarded_mongod, cli):
    plain = f"{guarded_mongod.uri}/db?authSource=admin"
    uri = plain.replace("//", "//me:s3cr%40t@")
    refused = cli("actor", "--store", uri.replace("%40t", "%40wrong"))
    assert (refused.status, "refused access" in refused.err, "s3cr" in refused.err) == (
        2,
        True,
        False,
    )
    command = [
        *TFRL,
        "train",
        "ppo",
        "toy_envs:Thing-v0",
        *flags(small("ppo", steps=64, run_dir="run")),
    ]
    with running(command, "log", env=os.environ | {"TFRL_STORE": uri}) as learner:
        wait_for(lambda: "Waiting for actors" in Path("log").read_text())
        refused = cli("actor", "--store", uri)
        assert (refused.status, "--env toy_envs:Thing-v0" in refused.err) == (2, True)
        assert (
            cli("actor", "--store", uri, "--env", "toy_envs:Thing-v0", "--json").json["batches"]
            >= 2
        )
        assert learner.wait(60) == 0
    assert plain in Path("run/config.toml").read_text()
    assert not [x for x in Path().rglob("*") if x.is_file() and b"s3cr" in x.read_bytes()]
    with Store(uri, "default") as store:
        assert "s3cr" not in str(store.read())


def test_an_unreachable_store_is_an_error_before_any_run(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = cli(
            "train",
            "ppo",
            "CartPole-v1",
            "--store",
            f"mongodb://127.0.0.1:{unused.getsockname()[1]}",
        )
    assert (done.status, "Cannot reach" in done.err, os.listdir()) == (1, True, [])


def test_a_run_survives_killing_an_actor_the_learner_and_mongod(mongod, uri, store):
    def advances():
        seen = len(points_of("run"))
        wait_for(lambda: len(points_of("run")) >= seen + 5)

    options = flags(
        small("ppo", steps=10**6, log_every=32, checkpoint_every=128, run_dir="run", store=uri)
    )
    with ExitStack() as stack:
        actors = [
            stack.enter_context(running([*TFRL, "actor", "--store", uri], f"actor{n}"))
            for n in (0, 1)
        ]
        learner = stack.enter_context(
            running([*TFRL, "train", "ppo", "CartPole-v1", *options], "log")
        )
        advances()
        actors[0].kill()
        advances()
        mongod.kill()
        wait_for(lambda: "Lost the store" in Path("log").read_text())
        mongod.start()
        advances()
        learner.kill()
        learner.wait()
        result = tfrl.resume("run", steps=points_of("run")[-1]["step"] + 320)
        assert actors[1].wait(60) == 0

    batches = list(store.batches.find())
    learned = sorted(x["step"] for x in batches if x["state"] == "learned")
    assert learned == list(range(32, result.steps + 1, 32))
    assert {x["state"] for x in batches} <= {"learned", "queued", "dropped", "rolled_back"}
    # Actors number their batches, so a lost one would leave a gap.
    sent = {}
    for batch in batches:
        actor, _, number = batch["_id"].rpartition("-")
        sent.setdefault(actor, []).append(int(number))
    assert all(sorted(numbers) == list(range(len(numbers))) for numbers in sent.values())


def test_an_actor_takes_the_run_s_own_network_whatever_its_code_has_become(uri, monkeypatch):
    options = small("reinforce", steps=32, network="toy_networks:stored", max_lag=0)
    run = tfrl.train("reinforce", "CartPole-v1", **options)
    monkeypatch.setattr(toy_networks, "stored", lambda: keras.layers.Dense(3))
    with ThreadPoolExecutor() as pool:
        actor = pool.submit(act_for_store, ActorOptions(store=uri, env="CartPole-v1"))
        end = tfrl.resume(run, steps=run.steps + 1, store=uri, minutes=2)
        assert actor.result(60)["batches"] and end.metrics["policy/kl"] < 1e-9


def test_minutes_that_pass_with_no_actor_are_a_failure(uri, store):
    with pytest.raises(tfrl.RunError, match="before any experience"):
        tfrl.train("ppo", "CartPole-v1", **small("ppo", minutes=0.01, store=uri))
    assert store.read()["state"] == "paused"
