import io
import json

import lz4.frame
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, same_arrays

from tfrl.distributed.records import MalformedRecord, checked_rollout, pack, unpack


@pytest.fixture(scope="module")
def example():
    built, collector = build("ppo", "toy_envs:Everything")
    return built.policy.spec, collector.collect(built.agent.request(0, 1)).to_arrays()


def test_a_rollout_survives(example):
    spec, arrays = example
    assert same_arrays(checked_rollout(unpack(pack(arrays)), spec, False).to_arrays(), arrays)


@given(st.data())
def test_any_cut_or_changed_byte_is_noticed_or_harmless(example, data):
    packed = bytearray(pack(example[1]))
    position = data.draw(st.integers(0, len(packed) - 1))
    with pytest.raises(MalformedRecord):
        unpack(bytes(packed[:position]))
    packed[position] ^= data.draw(st.integers(1, 255))
    try:
        arrays = unpack(bytes(packed))
    except MalformedRecord:
        return
    assert same_arrays(arrays, example[1])


def test_a_pickle_is_never_read():
    buffer = io.BytesIO()
    np.save(buffer, np.array([{"any": "object"}]))
    with pytest.raises(MalformedRecord, match="not an array of numbers"):
        unpack(lz4.frame.compress(json.dumps(["x"]).encode() + b"\n" + buffer.getvalue()))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("rewards", lambda x: x * np.nan),
        ("actions", lambda x: x + 5),
        ("log_probs", lambda x: x[1:]),
        ("terminated", lambda x: ~x),
        ("mask", lambda x: ~x),
        ("observations/observation_counts", lambda x: x.astype(float)),
    ],
)
def test_arrays_that_no_collector_makes_are_refused(example, name, change):
    spec, arrays = example
    with pytest.raises(MalformedRecord):
        checked_rollout(arrays | {name: change(arrays[name])}, spec, False)
