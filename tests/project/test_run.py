"""`make run`, from the point where the dependencies are installed."""

import re
import signal
import socket
import sys
from contextlib import closing

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from tests.project.environment import bare_environment
from tests.social.loop import play_social_loop
from tests.support.browser import bell
from tests.support.factories import PASSWORD
from tests.support.processes import Process, free_port, is_alive, is_listening
from tests.support.waiting import TIMEOUT, wait_until


class Run(Process):
    def __init__(self, state_dir, **variables):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.starts = 0
        env = {**bare_environment(state_dir), "PORT": port, **variables}
        super().__init__([sys.executable, "-m", "scripts.run"], env=env, port=port)

    def start(self, wait=True):
        self.starts += 1
        return super().start(wait)

    def is_ready(self):
        return self.output.count("Ctrl-C stops it") == self.starts

    def refusal(self):
        with closing(self.start(wait=False)):
            assert self.popen.wait(60) == 1
            assert "Traceback" not in self.output
            return self.output

    def wait_for_workers(self):
        wait_until(lambda: len(self.family()) >= 9)  # With daphne: qcluster, 3 of its own, and 3 workers.
        return self.family()


@pytest.fixture(scope="module")
def state_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture
def run(state_dir):
    with Run(state_dir) as run:
        yield run


def test_port_in_use_gets_a_clear_message(tmp_path):
    run = Run(tmp_path)
    with socket.create_server(("127.0.0.1", run.port)):
        assert f"Port {run.port} is already in use" in run.refusal()


@pytest.mark.parametrize("port", ["http", "70000"])
def test_bad_port_gets_a_clear_message(tmp_path, port):
    assert "PORT must be a number from 1 to 65535" in Run(tmp_path, PORT=port).refusal()


@pytest.mark.sqlite
def test_unreachable_database_gets_a_clear_message(tmp_path):
    run = Run(tmp_path, DATABASE_URL=f"postgres://127.0.0.1:{free_port()}/belfry")

    assert "Check DATABASE_URL" in run.refusal()


@pytest.mark.sqlite
def test_ctrl_c_stops_everything_and_the_next_run_keeps_its_secrets(run, state_dir):
    secrets = [state_dir / name for name in ("secret-key", "vapid-private-key", "admin-password")]
    first_values = [path.read_text() for path in secrets]
    assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}
    with httpx.Client(base_url=run.url, timeout=TIMEOUT) as admin:
        token = admin.get("/admin/login/").cookies["csrftoken"]
        password = re.search(r"admin, password (\w+)", run.output)[1]
        admin.post(
            "/admin/login/", data={"username": "admin", "password": password, "csrfmiddlewaretoken": token}
        )

        family = run.wait_for_workers()
        with run.frozen():  # A terminal signals all of them, before any can react.
            for process in family:
                process.send_signal(signal.SIGINT)
        assert run.popen.wait(30) == 0
        wait_until(lambda: not any(map(is_alive, family)))
        assert not is_listening(run.port)
        assert "Traceback" not in run.output

        run.start()
        assert admin.get("/admin/").status_code == 200
    assert [path.read_text() for path in secrets] == first_values
    assert run.output.count(f"admin, password {password}") == 2


@pytest.mark.sqlite
def test_connections_wait_for_a_busy_web_server_and_everything_stops_when_it_dies(run):
    family = run.wait_for_workers()
    daphne = next(process for process in family if "daphne" in process.cmdline())
    daphne.suspend()
    for _ in range(300):
        socket.create_connection(("127.0.0.1", run.port), timeout=TIMEOUT).close()
    daphne.kill()

    assert run.popen.wait(30) == 1
    assert "The web server ended" in run.output
    wait_until(lambda: not any(map(is_alive, family)))


@pytest.mark.postgres
def test_database_url_selects_postgresql(servers, tmp_path):
    url = servers["postgres"].create_database("make_run")
    with Run(tmp_path, DATABASE_URL=url) as run, psycopg.connect(url) as database:
        run.wait_for_workers()
        wait_until(lambda: httpx.get(f"{run.url}/health", timeout=TIMEOUT).json()["status"] == "ok")
        assert database.execute("SELECT count(*) FROM accounts_user WHERE is_superuser").fetchone() == (1,)
    assert not (tmp_path / "db.sqlite3").exists()


@pytest.mark.sqlite
def test_social_loop_rings_each_bell_without_a_reload(run, new_context):
    def sign_up(name, private=False):
        page = new_context(run.url).new_page()
        page.goto("/sign-up")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_label("Private account").set_checked(private)
        if private:
            page.get_by_label("Email").fill(f"{name}@example.com")
        page.get_by_role("button", name="Create my account").click()
        expect(bell(page)).to_have_text("")
        return page

    pages = sign_up("ana"), sign_up("ben"), sign_up("cleo", private=True)
    wait_until(lambda: "To: cleo@example.com" in run.output, message="mail is printed")
    play_social_loop(*pages, bens_name="ben", composer="/activities/new")
