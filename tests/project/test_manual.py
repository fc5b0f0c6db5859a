"""Each name that a host can use is in the manual, and the contents list each page."""

import inspect
import re
from dataclasses import fields

import pytest
from django.core.management import BaseCommand, get_commands, load_command_class
from django.dispatch import Signal

import notifications
from notifications import Inbox, NotificationType, Tenants, conf, delivery, metrics, signals, testing, work
from notifications.monitoring.health import Health, LaneHealth
from notifications.templatetags.notifications import register
from notifications.work.timings import Timings
from tests.support.processes import ROOT

MANUAL = "\n".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
CODE_IN_MANUAL = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.S))))
COMMANDS = [name for name, app in get_commands().items() if app == "notifications"]

# What only the app itself calls or sets.
INTERNAL = {
    Inbox: set(),
    NotificationType: {
        "action_named",
        "fills_in_text",
        "format_strings",
        "has_threads",
        "overrides",
        "sendable",
    },
    Tenants: {"overrides"},
    work.Runner: {"register"},
    delivery.Channel: {"devices", "finished", "merged_by", "replaces_bundles"},
}


def members(cls):
    """The public attributes, without async twins, which the manual names by rule."""
    names = {name for name in dir(cls) if not name.startswith("_")}
    return names - {f"a{name}" for name in names} - INTERNAL[cls]


def options(command):
    def of(found):
        return set(re.findall(r"--[\w-]+", found.create_parser("", command).format_usage()))

    return of(load_command_class("notifications", command)) - of(BaseCommand())


NAMES = {
    "settings": [*conf.DEFAULTS, *(field.name for field in fields(Timings))],
    "commands": [*COMMANDS, *(option for command in COMMANDS for option in options(command))],
    "signals": [name for name, _ in inspect.getmembers(signals, lambda value: isinstance(value, Signal))],
    "exports": [
        name for module in (notifications, delivery, metrics, testing, work) for name in module.__all__
    ],
    "tags": list(register.tags),
    "fields": [
        field.name
        for cls in (notifications.Result, testing.Sent, Health, LaneHealth)
        for field in fields(cls)
    ],
    **{cls.__name__: members(cls) for cls in INTERNAL},
}


@pytest.mark.parametrize("group", NAMES)
def test_public_names_are_in_the_manual(group):
    assert NAMES[group]
    assert sorted(set(NAMES[group]) - CODE_IN_MANUAL) == []


def test_manual_lists_exactly_the_system_checks():
    check_id = re.compile(r"\b[EW]0\d\d\b")
    source = "\n".join(path.read_text() for path in ROOT.glob("notifications/**/*.py"))

    assert set(check_id.findall(MANUAL)) == set(check_id.findall(source))


def test_contents_list_every_page():
    contents = (ROOT / "docs/README.md").read_text()

    assert [page.name for page in ROOT.glob("docs/*.md") if f"]({page.name})" not in contents] == [
        "README.md"
    ]


def test_architecture_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 30
    assert [
        name for name in named if not ((ROOT / "notifications" / name).exists() or (ROOT / name).exists())
    ] == []
