from datetime import UTC, datetime, timedelta
from decimal import Decimal
from io import StringIO

import pytest
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import transaction
from django.utils import translation
from django.utils.functional import lazy
from django.utils.translation import gettext_lazy, ngettext_lazy
from hypothesis import given
from hypothesis import strategies as st

from notifications import ON, Action, Actor, Inbox, InvalidInput, Tenants, set_wording
from notifications.models import Wording
from notifications.monitoring import render_check
from notifications.testing import run_jobs
from notifications.types import placeholders, registry
from notifications.types.base import BaseType
from notifications.types.text import fill

SALE = {
    "item": "a bell",
    "price": Decimal("1200.5"),
    "on": datetime(2027, 3, 1, tzinfo=UTC),
    "cost": "secret",
}


class Groups(Tenants):
    model = Group


@pytest.fixture
def sold(db, declare):
    return declare(
        "sold",
        text="{actor} sold {item}",
        body="For {price:,.2f} on {on:%d %B}",
        channels={"inbox": ON, "email": ON},
        email_after=timedelta(),
    )


def sell(sold, user, **options):
    sold.send(user, actor=Actor("Ben"), payload=SALE, **options)


def texts(user, language="en"):
    with translation.override(language):
        return [item.text for item in Inbox(user).page().items]


def test_tenants_wording_wins_over_the_sites_and_that_over_the_codes(ana, sold):
    for tenant in ("acme", "globex", None):
        sell(sold, ana, tenant=tenant)
    set_wording(sold, "text", "{item} is gone", language="en")
    set_wording("sold", "text", "Sold by {actor}", language="en", tenant="acme")
    assert texts(ana) == ["a bell is gone", "a bell is gone", "Sold by Ben"]
    assert texts(ana, "de") == ["Ben sold a bell"] * 3
    set_wording(sold, "text", None, language="en")
    assert texts(ana) == ["Ben sold a bell", "Ben sold a bell", "Sold by Ben"]


def test_mail_has_its_readers_wording_in_text_body_and_thread_title(ana, ben, declare, mailoutbox):
    noted = declare(text="{note}", thread_title="{subject}", channels={"email": ON}, email_after=timedelta())
    for field, text in {"text": "Neu: {note}", "body": "Von {actor}", "thread_title": "Zu {subject}"}.items():
        set_wording(noted, field, text, language="de")
    Inbox(ana).configure(language="de")
    noted.send(
        [ana, ben], actor=Actor("Cleo"), subject=Group.objects.create(name="Bells"), payload={"note": "hi"}
    )
    run_jobs()
    german, english = sorted(mailoutbox, key=lambda mail: mail.to)
    assert (german.subject, english.subject) == ("Zu Bells", "Bells")
    assert "Neu: hi\nVon Cleo" in german.body


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (" {ITEM} by { actor }\r\n", "a bell by Ben"),
        ("{price} or {price:,.2f}", "1200.5 or 1,200.50"),
        ("{on:%d.%m.%Y}", "01.03.2027"),
        ("{{ 7*7 }} <b>%(item)s</b> ${item}", "{ 7*7 } <b>%(item)s</b> $a bell"),
    ],
)
def test_wording_is_text_as_people_type_it(ana, sold, typed, shown):
    sell(sold, ana)
    set_wording(sold, " Text ", typed, language=" EN_us ")
    assert texts(ana) == [shown]


@pytest.mark.parametrize(
    "text",
    [
        *("{itme}", "{cost}", "{}", "{0}", "{actor.__class__}", "{item[0]}", "{item!r}", "{item:>999999999}"),
        *(
            "{on:%999999999Y}",
            "{price:{cost}}",
            "{item",
            "item}",
            "{{ item }}",
            "{{ subject.name }}",
            "{% debug %}",
        ),
    ],
)
def test_wrong_placeholder_is_refused_with_the_right_ones(sold, text):
    with pytest.raises(InvalidInput) as raised:
        set_wording(sold, "text", text, language="en")
    assert str(raised.value).endswith("You can use: {actor}, {subject}, {item}, {price:,.2f}, {on:%d %B}")
    assert not Wording.objects.exists()


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        ({"type": "bought"}, "no notification type named"),
        ({"field": "label"}, "It has: text, body"),
        ({"field": "thread_title"}, "It has: text, body"),
        ({"text": "  "}, "not blank"),
        ({"text": 7}, "must be a string"),
        ({"text": "x" * 2001}, "limit of 2000"),
        ({"text": "{item}" * 21}, "at most 20"),
        ({"text": "\0"}, "NUL"),
        ({"language": "tlh"}, "must be one of"),
        ({"language": None}, "Name a language"),
        ({"tenant": ""}, "must not be empty"),
        ({"by": "ana"}, "instances"),
    ],
)
def test_bad_argument_is_named(sold, wrong, says):
    with pytest.raises(InvalidInput, match=says) as raised:
        set_wording(**{"type": sold, "field": "text", "text": "Hi", "language": "en"} | wrong)
    assert [raised.value.field] == list(wrong)


class Shop(BaseType):
    text = "{item} {price:,.2f} {on:%d %B}"


@given(
    st.lists(
        st.sampled_from(["{", "}", "item", "cost", "on", "price", ":", "!", ".", "[", "]", "%d", "9", " "])
    )
)
def test_whatever_is_accepted_fills_in_and_shows_nothing_else(parts):
    try:
        text = placeholders.cleaned(Shop, "".join(parts))
    except InvalidInput:
        return
    assert placeholders.cleaned(Shop, text) == text
    assert "secret" not in fill(text, SALE)


def test_names_come_from_all_of_the_types_texts_and_from_plurals(declare):
    declared = declare(
        text=ngettext_lazy("a bell for {order[id]}", "{count} bells", "count"),
        bundle_text=gettext_lazy("{others} in {town}"),
        actions=[Action("ok", "OK", done="{user} took {share}")],
    )
    names = [one.name for one in placeholders.allowed(declared)]
    assert names == ["actor", "subject", "order[id]", "town", "share", "count"]


def test_own_render_gets_the_wording_as_its_text(ana, declare):
    loud = declare(text="{word}", render=lambda self, item: self.fill(self.text, item, word="ring").upper())
    loud.send(ana)
    set_wording(loud, "text", "we {word}", language="en")
    assert texts(ana) == ["WE RING"]
    with pytest.raises(InvalidInput, match="It has: body"):
        set_wording(declare("coded", text="", render=lambda self, item: "Hi"), "text", "Ho", language="en")


def test_malformed_translation_or_blank_result_leaves_the_other_texts(ana, declare):
    noted = declare(text="{note}!")
    noted.send(ana, payload={"note": ""})
    set_wording(noted, "text", "{note}", language="en")
    assert texts(ana) == ["!"]
    noted.bundle_text = lazy(lambda: "Hallo {who", str)()
    set_wording(noted, "text", "Noted", language="en")
    assert (texts(ana), render_check.unused_wordings()) == (["Noted"], {})


def test_regional_reader_gets_the_languages_wording_and_a_site_without_i18n_its_own(ana, sold, settings):
    sell(sold, ana)
    set_wording(sold, "text", "Gone", language="en")
    assert texts(ana, "en-gb") == ["Gone"]
    settings.USE_I18N = False
    set_wording(sold, "text", "Away", language=settings.LANGUAGE_CODE)
    assert texts(ana) == ["Away"]


def test_wordings_cost_no_query_once_a_process_has_them(ana, sold, django_assert_num_queries):
    for number in range(25):
        sell(sold, ana, tenant=str(number))
    with django_assert_num_queries(1):
        texts(ana)
    for number in range(25):
        set_wording(sold, "text", f"No. {number}", language="en", tenant=str(number))
    with django_assert_num_queries(2):
        assert texts(ana)[0] == "No. 24"
    with django_assert_num_queries(1):
        texts(ana)


def test_change_that_is_rolled_back_is_forgotten(ana, sold):
    sell(sold, ana)
    for text in ("First", "Second"):
        with transaction.atomic():
            set_wording(sold, "text", text, language="en")
            assert texts(ana) == [text]
            transaction.set_rollback(True)
    assert texts(ana) == ["Ben sold a bell"]


def test_wording_that_later_code_does_not_fit_gives_way_and_is_reported(ana, sold, declare):
    sell(sold, ana)
    set_wording(sold, "text", "{item} for {price}", language="en")
    set_wording(sold, "body", "At {subject}", language="en")
    del registry.declared["sold"]
    assert all("notifications_rename" in why for why in render_check.unused_wordings().values())
    declare("sold", text="{item} is sold", body="Thanks")

    [item] = Inbox(ana).page().items
    assert (item.text, item.body) == ("a bell is sold", "Thanks")
    output = StringIO()
    with pytest.raises(Exception, match="Problems"):
        call_command("notifications_status", stdout=output)
    assert "PROBLEM  Wordings that the code no longer fits, and that are not shown: 2." in output.getvalue()
    assert "sold.text in 'en': {price} is no placeholder" in output.getvalue()
    assert "sold.body in 'en': It uses a value" in output.getvalue()


def test_wordings_follow_a_renamed_type_and_its_newer_one_stays(ana, sold, declare):
    sell(sold, ana)
    for language in ("en", "de"):
        set_wording(sold, "text", f"old {language}", language=language)
    del registry.declared["sold"]
    set_wording(declare("bought"), "text", "new de", language="de")
    call_command("notifications_rename", "sold", "bought", stdout=(output := StringIO()))
    assert "Wordings moved: 1." in output.getvalue()
    assert texts(ana) + texts(ana, "de") == ["old en", "new de"]

    del registry.declared["bought"]
    call_command("notifications_rename", "bought", "--forget", stdout=output)
    assert not Wording.objects.exists()


def test_wordings_go_with_their_tenant_and_outlast_their_author(transactional_db, ana, ben, sold, configure):
    from notifications.inbox import erasing

    configure(TENANTS=f"{__name__}.Groups")
    erasing.follow(Group)
    acme = Group.objects.create(name="Acme")
    id = acme.pk
    set_wording(sold, "text", "Acme's", language="en", tenant=acme)
    set_wording(sold, "text", "The site's", language="en", by=ben)
    sell(sold, ana, tenant=acme)
    assert texts(ana) == ["Acme's"]

    acme.delete()
    ben.delete()
    run_jobs()
    sell(sold, ana, tenant=Group.objects.create(pk=id, name="Another"))
    assert texts(ana) == ["The site's"]
    assert list(Wording.objects.values_list("text", "by")) == [("The site's", None)]
