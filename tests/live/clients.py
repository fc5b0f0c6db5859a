"""Real clients of the two streams."""

import json
import ssl

import httpx
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.waiting import TIMEOUT

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the usual certificates takes longer than a test.


def open_streams(host):
    return httpx.get(f"{host.url}/open-streams", verify=NO_TLS, timeout=TIMEOUT).json()


def set_clock(host, minutes_ahead):
    httpx.get(f"{host.url}/clock/{minutes_ahead}", verify=NO_TLS, timeout=TIMEOUT).raise_for_status()


class Events:
    def __init__(self, server, headers, path="/api/notifications/events"):
        self.client = httpx.Client(timeout=TIMEOUT, verify=NO_TLS, trust_env=False)
        self.response = self.client.send(
            self.client.build_request("GET", server.url + path, headers=headers), stream=True
        )
        self.lines = self.response.iter_lines()
        self.versions = []

    def block(self):
        """The fields up to the next empty line, or None at the end of the stream."""
        fields = {}
        for line in self.lines:
            if not line:
                return fields
            name, _, value = line.partition(":")
            fields[name] = value.strip()
        return None

    def count(self):
        """The next count, or None at the end of the stream."""
        while (fields := self.block()) is not None:
            if fields.get("event") == "notifications.unread":
                self.versions.append(int(fields["id"]))
                return json.loads(fields["data"])["count"]
        return None

    def reach(self, wanted):
        while (count := self.count()) != wanted:
            assert count is not None, "the stream ended"

    def close(self):
        self.client.close()


class Socket:
    def __init__(self, server, headers, path="/ws/notifications", **options):
        self.connection = connect(
            server.ws_url + path,
            additional_headers=headers,
            proxy=None,
            open_timeout=TIMEOUT,
            close_timeout=1,
            legacy=True,
            **options,
        )

    def frame(self):
        return json.loads(self.connection.recv(TIMEOUT))

    def until(self, version):
        frames = [self.frame()]
        while frames[-1]["version"] < version:
            frames.append(self.frame())
        return frames

    def close_frame(self):
        """Wait for the server to close."""
        try:
            while True:
                self.frame()
        except ConnectionClosed as closed:
            return closed.rcvd

    def close(self):
        self.connection.close()
