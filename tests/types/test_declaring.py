import asyncio
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured

from notifications import ON, Action, Inbox, InvalidInput, NotificationType, notify
from notifications.legacy.signal import Message
from notifications.preferences.choices import Choices
from notifications.public.announcement import Announcement
from notifications.testing import run_jobs
from tests.support.types.engine import Base, Hello


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ({"name": ""}, "has no name"),
        ({"name": "two words"}, "Use up to 100 letters"),
        ({"name": "hello"}, "engine.Hello already uses"),
        ({"text": ""}, "has no text"),
        ({"text": "{actor"}, "not a format string"),
        ({"bundle_text": "{others"}, "bundle_text that is not a format string"),
        ({"channels": {"pigeon": ON}}, "unknown channel 'pigeon'"),
        ({"channels": {"inbox": True}}, "Use ON, OFF or ALWAYS"),
        ({"channels": ["inbox"]}, "to be a dict"),
        ({"subject_model": "auth.Group"}, "the model class itself"),
        ({"priority_group": "g"}, "both a priority_group and an integer priority"),
        ({"priority": 1}, "both a priority_group and an integer priority"),
        ({"subject_modle": None}, "Did you mean subject_model"),
        ({"channel": {"inbox": ON}}, "Did you mean channels"),
        ({"throttle": 300}, "positive timedelta"),
        ({"email_after": timedelta(minutes=-1)}, "email_after"),
        ({"body": "{"}, "body that is not a format string"),
        ({"actions": ["approve"]}, "actions to be a list"),
        ({"actions": [Action("a/b", "A")]}, "action named 'a/b'"),
        ({"actions": [Action("a", "A"), Action("a", "B")]}, "two actions named 'a'"),
        ({"actions": [Action("a", "A", done="{user")]}, "done that is not a format string"),
        ({"channels": {"push": ON}, "push_after": 5}, "push_after"),
        ({"payload_version": 0}, "payload_version"),
        ({"thread_title": "{subject"}, "thread_title that is not a format string"),
        ({"thread_title": lambda self, item: "Hi"}, "thread_title that is not a format string"),
        ({"thread_tittle": "{subject}"}, "Did you mean thread_title"),
        ({"watched": ["subject"]}, r"as in def watched\(self, event\)"),
        ({"reply": None}, "reply to be a method"),
        ({"reply": asyncio.sleep}, "reply to be a method that is not async"),
    ],
)
def test_mistake_fails_at_declaration_and_names_the_class(declared, complaint):
    with pytest.raises(ImproperlyConfigured, match=f"Mistaken .*{complaint}"):
        type("Mistaken", (NotificationType,), {"name": "mistaken", "text": "Hi", **declared})


def test_type_may_have_attributes_of_its_own(declare):
    assert declare(replay=True, watchers=()).replay


def test_label_comes_from_the_name():
    assert Hello.label == "Hello"


def test_abstract_type_cannot_be_sent(ana):
    with pytest.raises(TypeError, match="Base is abstract"):
        Base.send(ana)


def test_public_names_import_without_settings():
    code = "from notifications import *; import notifications.signals, notifications.testing; print(Inbox.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], env={}, text=True) == "Inbox\n"


@pytest.mark.parametrize("mixin_first", [True, False])
def test_hook_of_a_mixin_runs(declare, mixin_first):
    seen = []

    class Audited:
        def __init_subclass__(cls, **options):
            super().__init_subclass__(**options)
            seen.append(cls.name)

    declare(bases=(Audited, NotificationType) if mixin_first else (NotificationType, Audited))
    assert seen == ["sample"]


def test_hosts_type_keeps_its_name_and_the_built_in_one_still_works(declare, monkeypatch, ana, ben):
    for built_in in (Message, Announcement):
        monkeypatch.setattr(built_in, "name", built_in.name)  # Put back afterwards.
        declare(built_in.name, text="The host's own").send(ana)
    notify.send(ben, recipient=ana, verb="waved")
    Announcement.send(ana, payload={"text": "Closed today", "body": ""})
    assert [(item.type, item.text) for item in Inbox(ana).page().items] == [
        ("notifications.announcement", "Closed today"),
        ("notifications.message", f"{ben.get_full_name()} waved"),
        ("announcement", "The host's own"),
        ("message", "The host's own"),
    ]


def test_subclass_of_a_built_in_type_takes_its_place(declare, ana):
    declare("message", bases=(Message,), render=lambda self, item: item.payload["verb"].upper())
    notify.send(None, recipient=ana, verb="waved")
    assert [(item.type, item.text) for item in Inbox(ana).page().items] == [("message", "WAVED")]


def test_preferences_list_a_built_in_type_only_once_it_is_used(declare, ana, ben):
    def listed(user):
        return {one.name for one in Choices(user).types} & {"message", "announcement", "sample"}

    declare(in_preferences=lambda self, user: user == ben)
    assert (listed(ana), listed(ben)) == (set(), {"sample"})
    Announcement.publish(payload={"text": "Closed today", "body": ""})
    run_jobs()
    assert listed(ana) == {"announcement"}


@pytest.mark.parametrize(
    "declared",
    [{"body": "{why}"}, {"thread_title": "{why}"}, {"actions": [Action("go", "Go", done="{why}")]}],
)
def test_sender_hears_of_a_value_that_any_text_lacks(declare, ana, declared):
    with pytest.raises(InvalidInput, match=r"uses \{why\}"):
        declare(**declared).send(ana)


def test_thread_title_that_names_the_subject_needs_one(declare, ana):
    with pytest.raises(InvalidInput, match=r"thread_title uses \{subject\}, but no subject was given"):
        declare(thread_title="{subject}").send(ana)
