import os
import socket
import subprocess
import sys

import pytest
from harness import PATIENCE, ROOT, eventually


class Service:
    """The document agent, which keeps its address when it is started again."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def start(self, variables=None, command=(sys.executable, "-m", "document_agent")):
        env = {**os.environ, "AGENT_MODEL": "", "no_proxy": "127.0.0.1", **(variables or {})}
        self.process = subprocess.Popen(
            [*command, "--port", str(self.port)], cwd=ROOT / "examples", env=env
        )

        def is_up():
            assert self.process.poll() is None
            with socket.socket() as caller:
                return caller.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(is_up, 600)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(PATIENCE)


@pytest.fixture
def service(cli):
    made = Service()
    yield made
    made.stop()
