import socket
import subprocess
import uuid

import pymongo
import pytest
from support import program, wait_for


class Mongod:
    def __init__(self, folder, *options):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.uri = f"mongodb://127.0.0.1:{self.port}"
        self._command = [
            program("mongod"),
            "--dbpath",
            folder,
            "--port",
            str(self.port),
            "--bind_ip",
            "127.0.0.1",
            *options,
        ]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)

        def is_up():
            assert self._process.poll() is None, "mongod exited"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_for(is_up)

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    server = Mongod(tmp_path_factory.mktemp("mongo"))
    yield server
    server.kill()


@pytest.fixture
def guarded_mongod(tmp_path_factory):
    server = Mongod(tmp_path_factory.mktemp("guarded"), "--auth")
    with pymongo.MongoClient(server.uri) as client:
        client.admin.command("createUser", "me", pwd="s3cr@t", roles=["root"])
    yield server
    server.kill()


@pytest.fixture
def uri(mongod):
    """A database of the test's own."""
    return f"{mongod.uri}/test{uuid.uuid4().hex}"
