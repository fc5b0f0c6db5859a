"""The project as a new user gets it: installed afresh, outside this checkout."""

import re
import shlex
import sys
import tarfile
import zipfile
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.project.environment import bare_environment
from tests.project.manual import append, code_blocks
from tests.support.browser import bell
from tests.support.processes import ROOT, Process, free_port, output_of
from tests.support.push_service import PushService, trust
from tests.support.waiting import TIMEOUT, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400), pytest.mark.xdist_group("package")]

README_SOURCE = "path/to/this/checkout"
README_FILES = {
    "settings.py": "mysite/settings.py",
    "urls.py": "mysite/urls.py",
    "asgi.py": "mysite/asgi.py",
    "myapp/notifications.py": "myapp/notifications.py",
}
# What the README takes for granted: an app of one's own, a page, and users.
OWN_SETTINGS = 'INSTALLED_APPS += ["myapp"]'
OWN_URLS = """
from django.views.generic import TemplateView
urlpatterns += [path("home", TemplateView.as_view(template_name="home.html"))]
"""
OWN_USERS = """
from django.contrib.auth.models import User
from myapp.notifications import Announcement
ana, ben = (User.objects.get_or_create(username=name, is_staff=True)[0] for name in ("ana", "ben"))
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A new repository that holds this working tree's files, without the ignored ones."""
    path = tmp_path_factory.mktemp("checkout")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    output_of([*git, "init"], cwd=path)
    output_of([*git, f"--work-tree={ROOT}", "add", "--all"], cwd=path)
    output_of([*git, "commit", "--message=Copy the working tree"], cwd=path)
    output_of([*git, "reset", "--hard"], cwd=path)
    return path


@pytest.fixture(scope="module")
def sources(checkout, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    output_of([sys.executable, "-m", "build", "--outdir", dist, checkout])
    return {
        "wheel": next(dist.glob("*.whl")),
        "sdist": next(dist.glob("*.tar.gz")),
        "git": f"git+{checkout.as_uri()}",
    }


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    output_of([sys.executable, "-m", "venv", venv])
    return venv / "bin"


@pytest.fixture(scope="module")
def readme():
    section = (ROOT / "README.md").read_text().split("## Add it to your project")[1].split("\n## ")[0]
    steps = SimpleNamespace(files={})
    for language, code, file in code_blocks(section):
        if language == "sh":
            steps.install = code
        elif language == "django":
            steps.files["myapp/templates/home.html"] = code
        elif file:
            steps.files[README_FILES[file]] = code
        else:
            steps.send = code
    return steps


def test_distributions_hold_all_of_the_app_and_none_of_the_site(sources, checkout):
    app = set(output_of(["git", "ls-files", "notifications"], cwd=checkout).splitlines())
    with zipfile.ZipFile(sources["wheel"]) as wheel, tarfile.open(sources["sdist"]) as sdist:
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}

    assert "notifications/py.typed" in app
    assert in_wheel == app
    assert in_sdist == app | {".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}


@pytest.fixture(params=["wheel", "sdist", "git"])
def project(request, sources, programs, readme, tmp_path):
    """A new project that has followed the README. Its `manage(*arguments)` runs a command."""
    env = {**bare_environment(tmp_path), "PYTHONPATH": None, "PIP_CONSTRAINT": ROOT / "constraints.txt"}

    def run(program, *arguments):
        return output_of([programs / program, *arguments], env=env, cwd=tmp_path)

    manage = partial(run, "python", "manage.py")
    run("pip", "uninstall", "--yes", "django-belfry")
    run(*shlex.split(readme.install.replace(README_SOURCE, str(sources[request.param]))))
    run("django-admin", "startproject", "mysite", ".")
    manage("startapp", "myapp")
    append(tmp_path / "mysite/settings.py", OWN_SETTINGS)
    append(tmp_path / "mysite/urls.py", OWN_URLS)
    for name, code in readme.files.items():
        append(tmp_path / name, code)
    assert "WARNINGS" not in manage("migrate")
    key = re.search(r"[\w-]{43}", manage("notifications_keygen"))[0]
    push = {"VAPID_PRIVATE_KEY": key, "VAPID_SUBJECT": "mailto:me@example.com", "PUSH_HOSTS": ["127.0.0.1:*"]}
    append(tmp_path / "mysite/settings.py", f"NOTIFICATIONS = {push}")
    manage("shell", "-c", f"{OWN_USERS}ben.set_password('secret'); ben.save()")

    port = free_port()
    command = [programs / "python", "manage.py"]
    with (
        Process([*command, "qcluster"], env=env | trust(), cwd=tmp_path),
        Process([*command, "runserver", port], env=env, cwd=tmp_path, port=port),
    ):
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", manage=manage)


def test_readme_leads_to_a_live_count_and_a_push(project, readme, new_context):
    context = new_context(project.url)
    page = context.new_page()
    page.goto("/admin/login/?next=/home")
    page.get_by_label("Username").fill("ben")
    page.get_by_label("Password").fill("secret")
    page.get_by_role("button", name="Log in").click()
    expect(bell(page)).to_have_text("")

    with PushService() as service:
        device = service.subscribe()
        csrf = {"X-CSRFToken": next(c["value"] for c in context.cookies() if c["name"] == "csrftoken")}
        assert context.request.post(
            "/api/notifications/push/subscriptions", data=device.json, headers=csrf
        ).ok

        project.manage("shell", "-c", OWN_USERS + readme.send)
        expect(bell(page)).to_have_text("2")
        wait_until(lambda: device.messages)

    bell(page).click()
    expect(page.get_by_text("ana announced: Hello, all")).to_be_visible()


def test_make_run_works_in_a_fresh_clone(checkout, tmp_path):
    output_of(["git", "clone", checkout, tmp_path])
    port = free_port()
    env = {
        **bare_environment(tmp_path),
        "STATE_DIR": None,
        "BELFRY_VENV": None,
        "MAKEFLAGS": None,
        "ARGS": None,
    }

    with Process(
        ["make", "run", f"PYTHON={sys.executable}"], env={**env, "PORT": port}, cwd=tmp_path
    ) as make:
        wait_until(lambda: "Ctrl-C stops it" in make.output or not make.running, timeout=300, interval=0.2)
        assert "sample-ana" in make.output
        assert "Belfry" in httpx.get(f"http://127.0.0.1:{port}/", timeout=TIMEOUT).text

    assert (tmp_path / "var/secret-key").exists()
    assert output_of(["git", "status", "--porcelain"], cwd=tmp_path) == ""
