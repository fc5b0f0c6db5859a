"""Real clients of the two streams."""

import json
import ssl
from contextlib import contextmanager
from threading import Thread
from types import SimpleNamespace
from unittest.mock import patch

import httpx
import uvicorn
from django.core.handlers.asgi import ASGIHandler
from django.db import connections
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from notifications.asgi import with_live_updates
from tests.support.processes import free_port
from tests.support.waiting import TIMEOUT, wait_until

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
        return (self.data() or {}).get("count")

    def data(self):
        while (fields := self.block()) is not None:
            if fields.get("event") == "notifications.unread":
                self.versions.append(int(fields["id"]))
                return json.loads(fields["data"])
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


@contextmanager
def uvicorn_in_a_thread(**timings):
    """Serve the project from this process, so that a test's settings apply."""
    application, port = with_live_updates(ASGIHandler(), **timings), free_port()
    server = uvicorn.Server(
        uvicorn.Config(application, port=port, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    )
    thread = Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        # As in a web process. Each request has a thread of its own, whose kept connection nothing would close.
        with patch.dict(connections.settings["default"], CONN_MAX_AGE=0):
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", ws_url=f"ws://127.0.0.1:{port}")
    finally:
        server.should_exit = True
        thread.join()
        if application.last_hub:
            application.last_hub.stop()
