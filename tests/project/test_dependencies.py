import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.processes import ROOT

# Imported only where the host has it, or only for type checking.
OPTIONAL = {"drf_spectacular", "django_stubs_ext", "anymail", "hijack", "opentelemetry"}
# Brought by the extras `fcm`, `apns`, `replies` and `metrics`.
OPTIONAL |= {"google", "jwt", "pyreqwest", "lxml", "quotequail", "prometheus_client"}
# Imported only by its runner.
OPTIONAL |= {"celery"}
# Imported only under gevent or eventlet, which need it.
OPTIONAL |= {"greenlet"}
# Read by zoneinfo, and so never imported.
DATA = {"tzdata"}


def packages_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_app_depends_on_exactly_what_it_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]} - DATA
    imported = {name for path in ROOT.glob("notifications/**/*.py") for name in packages_imported_by(path)}
    third_party = imported - sys.stdlib_module_names - OPTIONAL - {"notifications"}
    distributions = packages_distributions()

    # An import of the site belongs to no distribution, so it shows under its own name.
    assert {canonicalize_name(distributions.get(name, [name])[0]) for name in third_party} == declared
