import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import wait_for

from tfrl.serving.batching import Batcher


def test_a_lone_caller_runs_at_once_and_those_behind_it_run_together():
    sizes, release = [], threading.Event()

    def run(inputs):
        sizes.append(len(inputs["x"]))
        release.wait(60)
        return {"y": 2 * inputs["x"]}

    batcher = Batcher(run, lanes=1)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(batcher, {"x": np.full(1, 1)})]
        wait_for(lambda: sizes)
        calls += [pool.submit(batcher, {"x": np.full(n, n)}) for n in (2, 3, 4)]
        wait_for(lambda: len(batcher._waiting) == 3)
        release.set()
        assert [x.result()["y"].tolist() for x in calls] == [[2 * n] * n for n in (1, 2, 3, 4)]
    assert sizes == [1, 9]
    assert batcher({"x": np.ones(1)})["y"] == 2
