"""Node's HTTP/2 server, for what happens to a connection. It takes any push: `apns_service` checks their content.

streams   how many requests a connection may have open
take      after this many pushes the first connection meets `fault`; each connection does, with `always`
fault     "goaway", with the error `code`, after which those taken are answered; "cut", with no answers;
          "goaway, cut"; or "refuse", for every stream
"""

import json
import signal
import tempfile
from pathlib import Path

from tests.support.https_server import authority
from tests.support.processes import Process, free_port, is_connected_to
from tests.support.waiting import wait_until


class Http2Server(Process):
    def __init__(self, streams=1000, take=None, fault="", code=0, always=False):
        self.pem = tempfile.NamedTemporaryFile(suffix=".pem")  # noqa: SIM115
        authority()[0].issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.pem.name)
        port = free_port()
        options = {"streams": streams, "take": take, "fault": fault, "code": code, "always": always}
        given = json.dumps({"port": port, "pem": self.pem.name, **options})
        super().__init__(["node", Path(__file__).with_suffix(".cjs"), given], port=port)
        self.url = f"https://127.0.0.1:{port}"

    def is_ready(self):
        return "listening" in self.output

    def close(self):
        super().close()
        self.pem.close()

    @property
    def pushed(self):
        """The token of each push that it has taken."""
        return [line.removeprefix("push ") for line in self.output.splitlines() if line.startswith("push ")]

    @property
    def connections(self):
        """How many it has had."""
        return self.output.splitlines().count("connection")

    def end_connections(self, gracefully):
        self.popen.send_signal(signal.SIGHUP if gracefully else signal.SIGUSR2)
        wait_until(lambda: not is_connected_to(self.port))
