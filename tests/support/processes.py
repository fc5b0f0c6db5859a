"""A child process that can be stopped, killed, frozen and started again. Needs no pytest or Django."""

import atexit
import os
import random
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]


_claims = ExitStack()
atexit.register(_claims.close)


def free_port():
    """A TCP port that no other call gets, in any process, even while nothing listens on it."""
    while True:
        # Below the range that the system gives to outgoing connections, so it stays free across a restart.
        port = random.SystemRandom().randrange(10_000, 32_000)
        # Holding the UDP port of that number tells the other callers, and is not in the server's way.
        claim = _claims.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        with socket.socket() as probe, suppress(OSError):
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_connected_to(port):
    """Whether this process holds a connection to that port."""
    return any(one.raddr and one.raddr.port == port for one in psutil.Process().net_connections("tcp"))


def is_alive(process):
    """Whether a psutil process still runs. A zombie has ended, though nobody has collected it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def environment_with(changes):
    """This process's environment with `changes`, in which a value of None removes a variable."""
    env = {**os.environ, "PYTHONUNBUFFERED": "1", **(changes or {})}
    return {name: str(value) for name, value in env.items() if value is not None}


def output_of(command, *, env=None, cwd=ROOT, status=0):
    """Run a command to its end, check its exit status, and return all that it printed."""
    result = subprocess.run(
        command,
        env=environment_with(env),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode != status:
        raise RuntimeError(f"{command} ended with status {result.returncode}:\n{result.stdout}")
    return result.stdout


class Process:
    """`with Process(command) as process:` starts it and waits until it is ready; leaving stops it.

    `env` is added to this process's environment, and a value of None removes a variable.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, command, *, env=None, cwd=ROOT, port=None, user=None):
        self.command = [str(part) for part in command]
        self.env = dict(env or {})
        self.cwd = cwd
        self.port = port
        self.user = user
        self.popen = None
        self._log = tempfile.NamedTemporaryFile("ab", prefix="belfry-", suffix=".log")  # noqa: SIM115
        atexit.register(self.close)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.close()

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def output(self):
        """All that it has printed, over all of its starts."""
        return Path(self._log.name).read_text(errors="replace")

    def is_ready(self):
        return self.port is None or is_listening(self.port)

    def start(self, wait=True):
        """Start it, unless it runs. With `wait=False` several can start side by side."""
        if not self.running:
            self.popen = subprocess.Popen(
                self.command,
                env=environment_with(self.env),
                cwd=self.cwd,
                user=self.user,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
            )
        if wait:
            wait_until(self._ready_or_fail, timeout=100, message=f"{self.command} is ready")
        return self

    def stop(self, timeout=10):
        """Ask it to stop, and kill whatever is left after `timeout` seconds."""
        if not self.running:
            return
        family = self.family()
        self.thaw()
        self.popen.send_signal(self.stop_signal)
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout)
        self._kill(family)

    def kill(self):
        """`kill -9` it and all of its children."""
        if self.running:
            self.freeze()  # So that it cannot replace a child meanwhile.
            self._kill(self.family())

    def restart(self):
        self.stop()
        return self.start()

    def freeze(self):
        """Leave its sockets open but answer nothing, as a hung server does."""
        self._signal(self.family(), signal.SIGSTOP)

    def thaw(self):
        self._signal(self.family(), signal.SIGCONT)

    @contextmanager
    def frozen(self):
        self.freeze()
        try:
            yield self
        finally:
            self.thaw()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield self
        finally:
            self.start()

    def close(self):
        """End it for good."""
        self.kill()
        self._log.close()
        atexit.unregister(self.close)

    def family(self):
        """It and its descendants, as psutil processes."""
        if not self.running:
            return []
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]

    def _ready_or_fail(self):
        if self.is_ready():
            return True
        if not self.running:
            raise RuntimeError(f"{self.command} ended with status {self.popen.returncode}:\n{self.output}")
        return False

    def _kill(self, family):
        self._signal(family, signal.SIGKILL)
        self.popen.wait()
        wait_until(lambda: not any(map(is_alive, family)), message=f"{self.command} has ended")

    @staticmethod
    def _signal(family, number):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
