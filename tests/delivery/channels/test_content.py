"""What a mail and a Web Push say, where they link to, and what an unsubscribe link stops."""

import re

import pytest
from django.contrib.auth.models import Group
from django.core import signing
from django.core.checks import run_checks

from notifications import ALWAYS, ON, Action, Actor, Address, Inbox, Links, Tenants
from notifications.delivery.channels.email import Email
from notifications.models import Delivery
from notifications.testing import run_jobs
from tests.support.types.delivery import Applauded, Everywhere, Mailed, Receipt, Siren

pytestmark = pytest.mark.usefixtures("clock", "db")

NEWCOMER = Address("email", "new@example.com")


class Companies(Tenants):
    model = Group

    def site_url(self, tenant):
        return f"https://{tenant.name.lower()}.example"

    def from_email(self, tenant):
        return f"{tenant.name} <news@{tenant.name.lower()}.example>"


@pytest.fixture
def companies(configure):
    configure(TENANTS=f"{__name__}.Companies")
    return [Group.objects.create(name=name) for name in ("Acme", "Bolt")]


@pytest.fixture
def mail(mailoutbox, clock):
    """`mail(to, …)` sends, and gives the mails that came of it."""

    def mail(to, notification_type=Siren, words="Hello", **options):
        before = len(mailoutbox)
        notification_type.send(to, payload={"words": words}, **options)
        clock.run_after(minutes=10)
        return mailoutbox[before:]

    return mail


def html(mail):
    return mail.alternatives[0].content


def unsubscribe_link(mail):
    return re.fullmatch(r"<https?://[^/]+(.*)>", mail.extra_headers["List-Unsubscribe"])[1]


def test_mail_names_its_site_account_and_time_zone(ana, mail):
    Inbox(ana).configure(timezone="Asia/Tokyo")
    [sent] = mail(ana)
    for part in (sent.body, html(sent)):
        assert "testserver sent this to the account ana. Times are in Asia/Tokyo." in part
        assert "9 p.m. (JST)" in part


def test_mail_goes_to_the_address_as_its_user_spelled_it(ana, mail):
    ana.email = "Ana@example.com"
    ana.save()
    assert mail(ana)[0].to == ["Ana@example.com"]


class WorkEmail(Email):
    def addresses(self, user):
        return [f"{user.username}@work.example"]


def test_subclass_takes_the_place_of_the_email_channel(ana, mail, configure):
    configure(DELIVERY_CHANNELS={"email": f"{__name__}.WorkEmail"})
    assert [one for one in run_checks(tags=["notifications"]) if one.is_serious()] == []
    assert mail(ana)[0].to == ["ana@work.example"]


def test_mails_about_one_subject_share_a_thread(ana, ben, mail):
    choir, band = (Group.objects.create(name=name) for name in ("choir", "band"))
    cases = [(Applauded, choir), (Siren, choir), (Siren, band), (Siren, None)]
    threads = [mail(ana, one, actor=ben, subject=about)[0].message()["References"] for one, about in cases]
    assert threads[0] == threads[1] != threads[2]
    assert re.fullmatch(r"<\w+@testserver>", threads[2])
    assert threads[3] is None


@pytest.mark.parametrize("name", ["שרה", "Eve\u202e"])
def test_name_cannot_reorder_the_text_around_it(ana, mail, name):
    [sent] = mail(
        ana, Applauded, actor=Actor(name, None), subject=Group.objects.create(name="it"), tenant=name
    )
    for part in (sent.subject, sent.body, html(sent)):
        assert part.count(name) == part.count(f"\u2068{name}\u2069") >= 2


def test_body_image_and_buttons_are_in_mail_and_push(ana, ben, mail, subscribe, monkeypatch, client):
    monkeypatch.setattr(Siren, "body", "First <line>\nSecond")
    monkeypatch.setattr(Siren, "image", lambda self, actor: "/ben.png")
    monkeypatch.setattr(Siren, "actions", [Action("yes", "Approve", primary=True), Action("no", "Decline")])
    phone = subscribe(ana)
    [sent] = mail(ana, actor=ben)
    shown = phone.messages[0]["notification"]
    assert (shown["body"], shown["icon"]) == ("First <line>\nSecond", "http://testserver/ben.png")
    assert [(one["action"], one["title"]) for one in shown["actions"]] == [
        ("yes", "Approve"),
        ("no", "Decline"),
    ]
    assert "First &lt;line&gt;<br>Second" in html(sent)
    assert 'src="http://testserver/ben.png"' in html(sent)
    client.force_login(ana)
    for button in shown["actions"]:
        assert f"{button['title']}: {button['navigate']}" in sent.body
        assert f'href="{button["navigate"]}"' in html(sent)
        assert client.get(button["navigate"]).status_code == 200
    assert Inbox(ana).page().items[0].answer is None


@pytest.mark.parametrize("image", ["/ben.svg", "https://example.com/ben.SVG?v=2"])
def test_svg_picture_is_left_out_of_mail(ana, ben, mail, monkeypatch, image):
    monkeypatch.setattr(Siren, "image", lambda self, actor: image)
    [sent] = mail(ana, actor=ben)
    assert "<img" not in html(sent)


def test_digest_lists_all_that_the_inbox_does_not_show(ana, mailoutbox, clock):
    Inbox(ana).configure(digest="daily")
    Inbox(ana).set_preference(Mailed, "inbox", enabled=False)
    for number in range(25):
        Mailed.send(ana, payload={"words": f"News {number}."})
    clock.run_after(days=1)
    [sent] = mailoutbox
    assert (len(re.findall(r"News \d+", sent.body)), " more" in sent.body) == (25, False)


def test_link_from_email_context_is_only_in_the_mail(ana, mailoutbox, monkeypatch):
    monkeypatch.setattr(Receipt, "email_context", lambda self, user, item: {"url": f"/reset/{user.pk}/hush"})
    for _ in range(2):
        Receipt.send(ana, payload={"words": "Hello"})
    run_jobs()
    assert [mail.body.count(f"http://testserver/reset/{ana.pk}/hush") for mail in mailoutbox] == [1, 1]
    assert "hush" not in str(list(Delivery.objects.values()))


def test_each_tenant_has_its_own_mail_and_push(ana, companies, mailoutbox, subscribe, clock):
    phone = subscribe(ana)
    for company in companies:
        Everywhere.send(ana, payload={"words": f"Secret of {company.pk}"}, tenant=company)
    clock.run_after(minutes=10)
    mails = sorted(mailoutbox, key=lambda one: one.subject)
    pushes = sorted((push["notification"] for push in phone.messages), key=lambda one: one["title"])
    for company, sent, push in zip(companies, mails, pushes, strict=True):
        host, words = f"{company.name.lower()}.example", f"Secret of {company.pk}"
        assert (sent.subject, sent.from_email) == (
            f"[{company.name}] {words}",
            f"{company.name} <news@{host}>",
        )
        assert push["title"] == f"{company.name}: {words}"
        assert set(re.findall(r"https?://([^/]+)", sent.body + html(sent) + push["navigate"])) == {host}


@pytest.mark.parametrize("form", [{"List-Unsubscribe": "One-Click"}, {"all": "1"}])
@pytest.mark.parametrize("bare", [False, True])
def test_unsubscribing_holds_for_one_tenant(ana, companies, mail, client, form, bare):
    to, (acme, bolt) = NEWCOMER if bare else ana, companies
    link = unsubscribe_link(mail(to, tenant=acme)[0])
    assert "Acme" in client.get(link).text
    assert client.post(link, form).status_code == 200
    assert [len(mail(to, tenant=tenant)) for tenant in (acme, bolt, None)] == [0, 1, 1]
    acme.delete()
    assert client.post(link, form).status_code == 404


def test_unsubscribing_from_a_digest_offers_to_stop_all_optional_mail(ana, mailoutbox, mail, client, clock):
    Inbox(ana).configure(digest="daily")
    mail(ana, Mailed)
    clock.run_after(days=1)
    link = unsubscribe_link(mailoutbox[0])
    for page in (client.get(link).text, client.post(link).text):
        assert "<bdi>ana</bdi>" in page
        assert "Stop all optional email" in page
    client.post(link, {"all": "1"})
    mail(ana, Everywhere, "Optional"), mail(ana, Receipt, "Needed")
    clock.run_after(days=1)
    assert [sent.subject for sent in mailoutbox[1:]] == ["Needed"]


def test_link_in_a_mail_of_the_first_release_works(ana, mail, client):
    token = signing.Signer(salt="notifications.unsubscribe").sign_object([str(ana.pk), "siren"])
    assert client.post(f"/notifications/unsubscribe/{token}").status_code == 200
    assert mail(ana) == []


def test_mail_to_a_bare_address_links_straight_to_the_thing(companies, mail, monkeypatch):
    monkeypatch.setattr(Receipt, "links", lambda self, item: Links("/web", email="/join"))
    [sent] = mail(Address("email", " New@Example.COM "), Receipt, tenant=companies[0])
    assert sent.to == ["new@example.com"]
    assert set(re.findall(r'https?://[^\s"]+', sent.body + html(sent))) == {"https://acme.example/join"}
    assert "None" not in sent.body + html(sent)


def test_bare_address_unsubscribes_from_a_type_but_not_from_what_must_come(mail, client, monkeypatch):
    link = unsubscribe_link(mail(NEWCOMER)[0])
    page = client.get(link).text
    assert ("n…@example.com" in page, "new@" in page, len(mail(NEWCOMER))) == (True, False, 1)
    assert client.post(link).status_code == 200
    others = [
        (Address("email", "NEW@example.com"), Siren),
        (NEWCOMER, Mailed),
        (Address("email", "b@example.com"), Siren),
    ]
    assert [len(mail(to, one)) for to, one in others] == [0, 1, 1]
    monkeypatch.setattr(Siren, "channels", {"inbox": ON, "email": ALWAYS})
    assert len(mail(NEWCOMER)) == 1
