import re
from html import unescape

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from playwright.sync_api import expect

from notifications import Actor, Inbox, Tenants, set_wording
from notifications.models import Wording
from tests.admin.pages import rows, url, words
from tests.support.factories import UserFactory
from tests.support.types.delivery import Everywhere

PAGE = url("wording_change", "everywhere")


class Groups(Tenants):
    model = Group

    def from_email(self, tenant):
        return f"post@{tenant.name}.example"


@pytest.fixture
def editor(staff_with):
    return staff_with("change_wording", username="editor")


def form_in(response):
    areas = re.findall(r'<textarea name="(\w+)".*?>\n(.*?)</textarea>', response.text, re.S)
    hidden = re.findall(r'<input type="hidden" name="(shown_\w+)"(?: value="(.*?)")?', response.text, re.S)
    return {name: unescape(value) for name, value in areas + hidden}


def save(client, page=PAGE, opened=None, **typed):
    return client.post(page, form_in(opened or client.get(page)) | typed | {"save": "1"}, follow=True)


def in_force():
    return list(
        Wording.objects.filter(is_latest=True).exclude(text=None).values_list("language", "field", "text")
    )


def test_it_has_a_permission_of_its_own(staff_with):
    other = staff_with("view_declaredtype", "view_event", "add_announcement")
    pages = [url("wording_changelist"), PAGE, url("wording_mail", "everywhere")]
    assert [other.get(page).status_code for page in pages] == [403] * 3
    viewer = staff_with("view_wording")
    assert [viewer.get(page).status_code for page in pages] == [200] * 3
    assert save(viewer, text="Hi").status_code == 403
    assert viewer.post(url("wording_restore", "everywhere"), {"change": 1}).status_code == 403
    assert in_force() == []


def test_only_what_was_edited_is_saved_and_the_languages_show_it(editor):
    assert "Nothing was changed" in words(save(editor, PAGE + "?language=de"))
    page = save(editor, PAGE + "?language=DE", text="Neu:\r\n{Words} ")
    assert in_force() == [("de", "text", "Neu:\n{words}")]
    assert "Deutsch: Text Not reworded: English" in words(page)
    [listed] = [
        row for row in rows(editor.get(url("wording_changelist") + "?language=de")) if "everywhere" in row[0]
    ]
    assert listed[1] == "Neu: {words}"
    assert LogEntry.objects.get().object_repr == "everywhere.text de"


def test_wrong_placeholder_saves_nothing_and_keeps_what_was_typed(editor):
    page = save(editor, text="<b>{wrods}</b>", body="Fine")
    assert "{wrods} is no placeholder of this type. You can use: {actor}, {subject}, {words}" in words(page)
    assert (form_in(page)["text"], form_in(page)["body"], in_force()) == ("<b>{wrods}</b>", "Fine", [])
    assert "<b>{" not in page.text


def test_history_names_who_changed_what_and_goes_back(editor):
    for text in ("First", "Second", ""):
        page = save(editor, text=text)
    assert [row[1:] for row in rows(page)] == [
        ["editor", "Text The wording was removed.", ""],
        ["editor", "Text Second", "Go back to this"],
        ["editor", "Text First", "Go back to this"],
    ]
    restore = url("wording_restore", "everywhere")
    editor.post(restore, {"change": Wording.objects.get(text="First").pk})
    assert in_force() == [("en", "text", "First")]
    stale = editor.post(restore, {"remove": Wording.objects.get(text="Second").pk}, follow=True)
    assert ("changed or deleted meanwhile" in words(stale), len(in_force())) == (True, 1)
    editor.post(restore, {"remove": Wording.objects.get(is_latest=True).pk})
    assert (in_force(), Wording.objects.count()) == ([], 5)
    assert "deleted meanwhile" in words(editor.post(restore, {"change": 10**9}, follow=True))


def test_old_tab_undoes_nothing_unasked(editor):
    old_tab = editor.get(PAGE)
    set_wording(Everywhere, "text", "Theirs", language="en")
    save(editor, opened=old_tab, body="Mine")
    asked = save(editor, opened=old_tab, text="Mine too")
    assert "This was changed meanwhile, to “Theirs”" in words(asked)
    assert sorted(text for *_, text in in_force()) == ["Mine", "Theirs"]
    save(editor, opened=asked)
    assert sorted(text for *_, text in in_force()) == ["Mine", "Mine too"]


def test_tenants_page_starts_from_the_sites_wording_and_shows_its_sender(editor, configure):
    configure(TENANTS=f"{__name__}.Groups")
    acme = Group.objects.create(name="acme")
    page = f"{PAGE}?tenant={acme.pk}"
    set_wording(Everywhere, "text", "The site's", language="en")
    opened = editor.get(page)
    assert form_in(opened)["text"] == "The site's"
    assert "[acme] Ours From: post@acme.example" in words(save(editor, page, text="Ours"))

    acme.delete()
    assert "No tenant has this id" in words(editor.get(page))
    assert save(editor, page, opened, text="For a tenant that is gone").status_code == 400
    assert Wording.objects.get(tenant="").text == "The site's"


def test_real_event_is_shown_only_to_those_who_may_see_events(ana, editor, boss):
    Everywhere.send(ana, actor=Actor("Ben"), payload={"words": "a secret"})
    draft = {"text": "New: {words}", "shown_text": "{words}"}
    for page in (PAGE, url("wording_mail", "everywhere")):
        assert "New: a secret" in boss.post(page, draft).text
        assert "New: ‹words›" in editor.post(page, draft).text
    assert Inbox(ana).page().items[0].text == "a secret"


def test_tenants_example_is_never_another_tenants_event(ana, boss):
    Everywhere.send(ana, payload={"words": "Globex's news"}, tenant="globex")
    assert ["Globex" in boss.get(PAGE, {"tenant": one}).text for one in ("globex", "acme")] == [True, False]


def test_page_says_when_a_wording_has_no_effect(editor, monkeypatch):
    assert "is not shown here" not in words(save(editor, text="Hi"))
    monkeypatch.setattr(Everywhere, "render", lambda self, item: "Fixed")
    assert "is not shown here" in words(editor.get(PAGE))


def test_admin_never_shows_a_secret_link(ana, boss, monkeypatch):
    monkeypatch.setattr(Everywhere, "email_context", lambda self, user, item: {"url": "/reset/hush"})
    Everywhere.send(ana, payload={"words": "Hello"})
    for name in ("wording_change", "wording_mail", "declaredtype_change", "declaredtype_mail"):
        page = boss.get(url(name, "everywhere")).text
        assert ("Hello" in page, "hush" in page) == (True, False)


def test_wording_that_the_code_has_outgrown_is_marked_and_can_be_removed(editor):
    set_wording(Everywhere, "text", "Hi", language="en")
    Wording.objects.update(field="thread_title")
    set_wording(Everywhere, "body", "Hi", language="en")
    assert "Not shown" in words(editor.get(PAGE))
    save(editor, thread_title="")
    assert in_force() == [("en", "body", "Hi")]


def test_types_page_previews_in_any_language_and_tenant(boss, configure):
    configure(TENANTS=f"{__name__}.Groups")
    acme = Group.objects.create(name="acme")
    set_wording(Everywhere, "text", "Nur für uns", language="de", tenant=acme)
    page = boss.get(url("declaredtype_change", "everywhere"), {"language": "de", "tenant": acme.pk})
    assert "[acme] Nur für uns From: post@acme.example" in words(page)
    assert '<html lang="de"' in boss.get(unescape(re.search('<iframe.* src="(.*?)"', page.text)[1])).text


def test_card_push_and_mail_follow_the_typing(page_for):
    page = page_for(
        UserFactory(is_staff=True, is_superuser=True), PAGE, viewport={"width": 360, "height": 700}
    )
    text, cards, mail = page.get_by_label("Text:"), page.locator(".belfry-card"), page.frame_locator("iframe")
    entries = page.evaluate("history.length")
    for word in ("First", "Second"):
        text.fill(word + " <i>{words}")
        expect(cards).to_contain_text([word + " <i>‹words›"] * 2)
        expect(mail.get_by_role("heading")).to_have_text(word + " <i>‹words›")
    assert page.evaluate("history.length") == entries

    text.fill("{wrods}")
    expect(page.locator(".errorlist")).to_contain_text("You can use: {actor}")
    expect(text).to_be_focused()
    assert (
        Axe().run(page, context={"include": [["#content"]], "exclude": [["iframe"]]}).response["violations"]
        == []
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_label("Language:").select_option("de")
    expect(page.locator(".belfry-columns")).to_have_attribute("inert", "")
    page.get_by_label("Language:").select_option("en")
    text.fill("Third")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The wording is saved.")).to_be_visible()
    page.context.clear_cookies()
    text.fill("Fourth")
    expect(page.get_by_text("The preview could not be updated")).to_be_visible()
    assert in_force() == [("en", "text", "Third")]
