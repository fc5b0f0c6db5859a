"""Builds the task tracker of docs/recipes from the code blocks of those pages."""

import shutil
import sys
from pathlib import Path

from tests.project.manual import append, code_blocks
from tests.support.processes import ROOT, output_of

RECIPES = ROOT / "docs/recipes"
SCENARIOS = Path(__file__).with_name("scenarios")

FILES = {
    "manage.py": "from django.core.management import execute_from_command_line\nexecute_from_command_line()",
    "settings.py": """
import environ

SECRET_KEY = "for tests only"
ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
ROOT_URLCONF = "urls"
STATIC_URL = "/static/"
AUTH_USER_MODEL = "tracker.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
INSTALLED_APPS = [f"django.contrib.{app}" for app in ("auth", "contenttypes", "messages", "sessions", "staticfiles")]
INSTALLED_APPS += ["rest_framework", "django_q", "notifications", "tracker"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "DIRS": ["templates"],
    "APP_DIRS": True,
    "OPTIONS": {"context_processors": ["django.template.context_processors.request"]},
}]
DATABASES = {"default": environ.Env().db_url(default="sqlite:///db.sqlite3")}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 20
    }
Q_CLUSTER = {"orm": "default", "timeout": 60, "retry": 120}
NOTIFICATIONS = {"SITE_URL": "https://tracker.example.com"}


class NoMigrations(dict):
    def __contains__(self, app):
        return True

    def __missing__(self, app):
        return None


MIGRATION_MODULES = NoMigrations()
""",
    "urls.py": """
from django.urls import include, path

urlpatterns = [path("", include("notifications.urls"))]
""",
    "tracker/__init__.py": "",
}


def shell_blocks(page):
    return [
        block.code for block in code_blocks((RECIPES / f"{page}.md").read_text()) if block.language == "sh"
    ]


class Tracker:
    """A project with some recipes. Each page's own Python is a module by itself, so it must be whole."""

    def __init__(self, folder, *pages, settings="", **variables):
        self.folder = folder
        self.env = {
            "DJANGO_SETTINGS_MODULE": "settings",
            "DATABASE_URL": None,
            "PYTHONPATH": f"{folder}:{ROOT}",
            **variables,
        }
        for name, code in FILES.items():
            append(folder / name, code)
        append(folder / "settings.py", settings)
        for page in ["README", *pages]:
            module = f"recipe_{page.replace('-', '_')}"
            append(folder / f"tracker/{module}.py", "")
            append(folder / "tracker/notifications.py", f"import tracker.{module}")
            for block in code_blocks((RECIPES / f"{page}.md").read_text()):
                if block.language not in ("sh", "http"):
                    append(folder / (block.file or f"tracker/{module}.py"), block.code)

    def run(self, *command):
        return output_of(command, env=self.env, cwd=self.folder)

    def manage(self, *arguments):
        return self.run(sys.executable, "manage.py", *arguments)

    def python(self, code):
        return self.manage("shell", "--verbosity=0", "-c", code).strip()

    def shell(self, commands, programs=""):
        return self.run("sh", "-ec", f'PATH="{Path(sys.executable).parent}:{programs}:$PATH"\n{commands}')

    def play(self, scenarios):
        """Run a file of scenarios as the project's own tests. Raises if one fails, or if there is none."""
        shutil.copy(SCENARIOS / "fixtures.py", self.folder / "conftest.py")
        shutil.copy(SCENARIOS / f"{scenarios}.py", self.folder / "test_it.py")
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        options = ["-q", "--tb=short", "-p", "pytest_django.plugin", "-p", "time_machine"]
        return self.run(sys.executable, "-m", "pytest", *options)
