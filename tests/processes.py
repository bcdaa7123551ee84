"""`tfrl` in a process of its own, which is forked from one that has imported TensorFlow."""

import multiprocessing
import os
import sys

from tfrl.cli.main import run


class Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, words, log, env=None, start_new_session=False):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["warm"])
        settings = dict(env or os.environ), os.getcwd(), start_new_session
        self._process = context.Process(target=_main, args=[words, log, *settings])
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


def _main(words, log, variables, folder, start_new_session):
    if start_new_session:
        os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    file = os.open(log, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(file, stream)
    sys.argv[1:] = words
    run()
