"""The site's real processes. They take settings and database from the environment, plus `env`."""

import sys

from tests.support.processes import ROOT, Process, free_port


class Web(Process):
    """daphne, at `url` and `ws_url`."""

    def __init__(self, env=None, *, port=None, application="config.asgi:application", options=(), cwd=ROOT):
        port = port or free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.ws_url = f"ws://127.0.0.1:{port}"
        endpoint = f"tcp:port={port}:interface=127.0.0.1:backlog=4096"
        as_in_make_run = ["--endpoint", endpoint, "--websocket_connect_timeout", "60"]
        command = [sys.executable, "-m", "daphne", *as_in_make_run, *options, application]
        super().__init__(command, env=env, cwd=cwd, port=port)


class Worker(Process):
    """qcluster. What is queued before it is up simply waits for it."""

    def __init__(self, env=None, *, cwd=ROOT):
        # A worker must not take itself for a web process, even where one starts it.
        env = {"BELFRY_PROCESS": None, **(env or {})}
        super().__init__([sys.executable, "manage.py", "qcluster"], env=env, cwd=cwd)

    def is_ready(self):
        return len(self.family()) > 2  # The command, its sentinel and at least one worker.


class CeleryWorker(Process):
    """A Celery worker that runs `processes` tasks at once. `env` must name the broker, in CELERY_BROKER_URL."""

    def __init__(
        self,
        env=None,
        *,
        app="tests.support.celery_app",
        processes=2,
        pool="prefork",
        queue="celery",
        cwd=ROOT,
    ):
        self.pool = pool
        options = ["--concurrency", processes, "--pool", pool, "--queues", queue]
        options += ["--without-mingle", "--without-gossip", "--without-heartbeat"]
        command = [sys.executable, "-m", "celery", "--app", app, "--quiet", "worker", *options]
        super().__init__(command, env={"BELFRY_PROCESS": None, **(env or {})}, cwd=cwd)

    def is_ready(self):
        return self.pool != "prefork" or len(self.family()) > 1  # What is queued waits for the other pools.
