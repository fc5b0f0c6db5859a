import re

import pytest
from django.core.checks import run_checks
from django.utils.translation import gettext_lazy
from hypothesis import given
from hypothesis import strategies as st

from notifications import Inbox, InvalidInput, Tenants, clean_brand
from notifications.testing import run_jobs
from notifications.types import colors
from tests.support.types.delivery import Receipt

SITE = {"name": "Bells <Inc>", "logo": "https://example.com/bells.png", "color": "navy", "motto": "Ding"}
BRANDS = {
    "acme": {"name": "ACME", "logo": "acme.example/a.png?x=1&y=2", "color": "FF0", "motto": ""},
    "typo": {"logo": "javascript:alert(1)", "color": "red;background:url(//evil.example)"},
}


class Branded(Tenants):
    def brand(self, tenant):
        return BRANDS.get(tenant)


@pytest.fixture
def mail_in(ana, configure, mailoutbox):
    configure(BRAND=SITE, TENANTS=f"{__name__}.Branded")

    def send(tenant):
        Receipt.send(ana, payload={"words": "Hi"}, tenant=tenant)
        run_jobs()
        return mailoutbox[-1].body.splitlines()[0], mailoutbox[-1].alternatives[0][0]

    return send


def button(html):
    return re.search(r'class="primary" style="background:(#\w+);color:(#\w+)', html).groups()


def test_mail_has_the_sites_brand(mail_in):
    first_line, html = mail_in(None)
    assert (first_line, button(html)) == ("Bells <Inc>", ("#000080", "#ffffff"))
    assert 'src="https://example.com/bells.png"' in html
    assert "Bells &lt;Inc&gt;" in html


def test_tenants_brand_lies_over_the_sites_but_its_mail_keeps_its_name(mail_in):
    first_line, html = mail_in("acme")
    assert (first_line, button(html)) == ("ACME", ("#ffff00", "#000000"))
    assert 'src="https://acme.example/a.png?x=1&amp;y=2"' in html
    first_line, html = mail_in("globex")
    assert (first_line, button(html)[0], "bells.png" in html) == ("globex", "#000080", True)


def test_wrong_value_is_left_out_and_the_mail_goes(mail_in, caplog):
    _first_line, html = mail_in("typo")
    assert (button(html)[0], "evil" in html, "javascript" in html) == ("#000080", False, False)
    assert "The color in the brand of the tenant 'typo' is not valid" in caplog.text


def test_translated_name_is_in_each_readers_language(ana, ben, configure, mailoutbox):
    configure(BRAND={"name": gettext_lazy("Notifications")})
    Inbox(ben).configure(language="de")
    Receipt.send([ana, ben], payload={"words": "Hi"})
    run_jobs()
    assert {mail.body.splitlines()[0] for mail in mailoutbox} == {"Notifications", "Benachrichtigungen"}


def test_templates_get_all_of_it(mail_in, settings, tmp_path):
    (folder := tmp_path / "notifications/email").mkdir(parents=True)
    (folder / "body.txt").write_text("{{ brand.motto }} {{ brand.text_color }}")
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    assert mail_in("acme")[0] == "Ding #000000"


@pytest.mark.parametrize(
    "typed",
    [
        "#663399",
        " 663399 ",
        "#639",
        "#663399FF",
        "RGB(102, 51, 153)",
        "rgb(102 51 153);",
        "102,51,153",
        "Rebecca Purple",
    ],
)
def test_colour_as_customers_type_it(typed):
    assert clean_brand({"color": typed}) == {"color": "#663399"}


@pytest.mark.parametrize(
    "typed", [" HTTPS://example.com/a b.png\n", "example.com/a%20b.png", "//example.com/a b.png"]
)
def test_logo_as_customers_type_it(typed):
    assert clean_brand({"logo": typed, "name": None}) == {"logo": "https://example.com/a%20b.png", "name": ""}


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        *(
            ("color", one)
            for one in ("#12", "#12345g", "#66339980", "rgb(256,0,0)", "transparent", "red blue", "x" * 10**6)
        ),
        *(
            ("logo", one)
            for one in (
                "logo",
                "logo.png",
                "ana@example.com",
                "/static/logo.png",
                "ftp://example.com/a",
                "data:image/png,a",
                "C:\\a.png",
            )
        ),
        *(
            ("logo", one)
            for one in ("javascript:alert(1)", "https://example.com/\na", "https://example.com/" + "a" * 3000)
        ),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_with_an_example(key, typed):
    with pytest.raises(InvalidInput, match="as in") as raised:
        clean_brand({key: typed})
    assert raised.value.field == key


@pytest.mark.parametrize("brand", ["Acme", {"color": "blurple"}, {"colour": "red"}])
def test_wrong_setting_stops_the_start(configure, brand):
    configure(BRAND=brand)
    assert [one.id for one in run_checks(tags=["notifications"], databases=[]) if "BRAND" in one.msg] == [
        "notifications.E003"
    ]


def test_contrast_is_wcags():
    assert [round(colors.contrast(one, "#ffffff"), 2) for one in ("#000000", "#767676", "#ff0000")] == [
        21,
        4.54,
        4.0,
    ]


@given(
    st.binary(min_size=3, max_size=3).map(lambda rgb: "#" + rgb.hex()),
    st.sampled_from(["#ffffff", "#1f2228"]),
)
def test_text_is_readable_with_any_colour(color, card):
    assert colors.contrast(colors.text_on(color), color) >= 4.5
    assert colors.contrast(colors.readable_shade(color, card), card) >= 4.5
