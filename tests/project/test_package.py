"""The project as a new user gets it: installed afresh, outside this checkout."""

import re
import shlex
import sys
import tarfile
import zipfile
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from tests.project.environment import bare_environment
from tests.project.manual import answer_as_in, append, blocks_of, follow, readme_set_up
from tests.support.browser import bell
from tests.support.processes import ROOT, Process, free_port, output_of
from tests.support.push_service import PushService, trust
from tests.support.servers import Redis
from tests.support.waiting import TIMEOUT, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.first,
    pytest.mark.timeout(400),
    pytest.mark.xdist_group("package"),
]

README_SOURCE = "path/to/this/checkout"
CELERY_BROKER = "redis://localhost:6379/0"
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
    """The wheel is built from the sdist, so installing it tries both."""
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


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, sources, programs, tmp_path_factory):
    """The programs of an environment that has run the README's `pip install`."""
    project = Project(programs, tmp_path_factory.mktemp("install"))
    install = next(block for block in blocks_of("README.md") if README_SOURCE in block.code)
    project.run("pip", "uninstall", "--yes", "django-belfry")
    project.run(*shlex.split(install.code.replace(README_SOURCE, str(sources[request.param]))))
    return programs


class Project:
    """A reader's empty folder. With a `broker` it runs on Celery, and else on django-q."""

    def __init__(self, programs, folder, broker=None):
        self.programs, self.folder = programs, folder
        self.env = bare_environment(folder) | {"PYTHONPATH": None, "PIP_CONSTRAINT": ROOT / "constraints.txt"}
        self.set_up, self.workers = readme_set_up(), ["python manage.py qcluster"]
        if broker:
            blocks = [*self.set_up, *blocks_of("docs/celery.md")]
            commands = next(block for block in blocks if block.code.startswith("celery "))
            self.workers = commands.code.splitlines()
            self.set_up = [
                block._replace(
                    code=re.sub(r'"django_q", |Q_CLUSTER = .*', "", block.code).replace(CELERY_BROKER, broker)
                )
                for block in blocks
                if block != commands
            ]

    def run(self, program, *arguments):
        return output_of([self.programs / program, *arguments], env=self.env, cwd=self.folder)

    def manage(self, *arguments):
        return self.run("python", "manage.py", *arguments)

    def follow(self, blocks):
        return follow(blocks, self.folder, self.run)

    @contextmanager
    def serving(self):
        """Run the web server and the workers. Gives the site's URL and the first worker."""
        port = free_port()
        with ExitStack() as stack:
            worker, *_ = [stack.enter_context(self.process(command)) for command in self.workers]
            stack.enter_context(self.process(f"python manage.py runserver {port}", port))
            yield f"http://127.0.0.1:{port}", worker

    def process(self, line, port=None):
        program, *arguments = shlex.split(line)
        return Process([self.programs / program, *arguments], env=self.env, cwd=self.folder, port=port)


@pytest.fixture(params=["django_q", pytest.param("celery", marks=pytest.mark.redis)])
def project(request, installed, tmp_path):
    with ExitStack() as stack:
        broker = stack.enter_context(Redis()).url if request.param == "celery" else None
        yield Project(installed, tmp_path, broker)


def signed_in(context, username, path):
    page = context.new_page()
    page.goto(path)
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill("secret")
    page.get_by_role("button", name="Log in").click()
    expect(bell(page)).to_have_text("")
    return page


def test_distributions_hold_all_of_the_app_and_none_of_the_site(sources, checkout):
    app = set(output_of(["git", "ls-files", "notifications"], cwd=checkout).splitlines())
    with zipfile.ZipFile(sources["wheel"]) as wheel, tarfile.open(sources["sdist"]) as sdist:
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}

    assert "notifications/py.typed" in app
    assert in_wheel == app
    assert in_sdist == app | {".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}


def test_readme_leads_to_a_live_count_and_a_push(project, new_context):
    *_, template, declaration, send = blocks_of("README.md")
    project.run("django-admin", "startproject", "mysite", ".")
    project.manage("startapp", "myapp")
    append(project.folder / "mysite/settings.py", OWN_SETTINGS)
    append(project.folder / "mysite/urls.py", OWN_URLS)
    project.follow([*project.set_up, template._replace(file="myapp/templates/home.html"), declaration])
    assert "WARNINGS" not in project.manage("migrate")

    key = re.search(r"[\w-]{43}", project.manage("notifications_keygen"))[0]
    push = {"VAPID_PRIVATE_KEY": key, "VAPID_SUBJECT": "mailto:me@example.com", "PUSH_HOSTS": ["127.0.0.1:*"]}
    append(project.folder / "mysite/settings.py", f"NOTIFICATIONS |= {push}")
    project.manage("shell", "-c", f"{OWN_USERS}ben.set_password('secret'); ben.save()")
    project.env |= trust()

    with project.serving() as (url, _), PushService() as service:
        context = new_context(url)
        page = signed_in(context, "ben", "/admin/login/?next=/home")
        device = service.subscribe()
        csrf = {"X-CSRFToken": next(c["value"] for c in context.cookies() if c["name"] == "csrftoken")}
        assert context.request.post(
            "/api/notifications/push/subscriptions", data=device.json, headers=csrf
        ).ok

        project.manage("shell", "-c", OWN_USERS + send.code)
        expect(bell(page)).to_have_text("2")
        wait_until(lambda: device.messages)

        bell(page).click()
        expect(page.get_by_text("ana announced: Hello, all")).to_be_visible()


def test_tutorial_leads_to_a_watched_thread_and_a_mail_that_can_be_answered(project, sources, new_context):
    start, *rest, answer = blocks_of("docs/tutorial.md")
    project.run("pip", "install", f"{sources['wheel']}[replies]")
    output = project.follow([start, *project.set_up, *rest])
    assert re.search(r"Ran 4 tests in \S+\s+OK", output)
    assert "WARNINGS" not in output

    project.env["DJANGO_SUPERUSER_PASSWORD"] = "secret"
    for name in ("ana", "ben"):
        project.manage("createsuperuser", "--no-input", f"--username={name}", f"--email={name}@example.com")
    append(project.folder / "comments/notifications.py", "Discussion.email_after = timedelta(0)")

    with project.serving() as (url, worker):
        ben, ana = (signed_in(new_context(url), name, "/threads/lunch") for name in ("ben", "ana"))
        ben.get_by_role("button", name="Watch").click()
        expect(ben.locator("button[value=unwatch]")).to_be_visible()
        ana.get_by_label("Text").fill("Soup?")
        ana.get_by_role("button", name="Comment").click()

        expect(bell(ben)).to_have_text("1")
        wait_until(lambda: "Subject: lunch" in worker.output)
        command = answer_as_in(answer, worker.output, project.programs / "python")
        output_of(command, env=project.env, cwd=project.folder)
        expect(bell(ana)).to_have_text("1")
        ana.reload()
        expect(ana.get_by_text("ben: Count me in.")).to_be_visible()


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
