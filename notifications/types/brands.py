"""Checks a brand, and works out the one that a tenant's mail has."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.utils.translation import gettext as _

from notifications import conf
from notifications.types import arguments, colors, tenants
from notifications.types.errors import InvalidInput
from notifications.types.text import isolate, safe_url

logger = logging.getLogger("notifications")

Brand = dict[str, Any]

STOCK_COLOR = "#2456c9"
DARK_CARD = "#1f2228"  # as in the mail's template


def clean_brand(brand: Mapping[str, Any]) -> Brand:
    """Give `name`, `logo` and `color` their one spelling, or raise `InvalidInput`. A blank one becomes empty."""
    if not isinstance(brand, Mapping):
        raise InvalidInput("brand", f"A brand must be a dict, not {type(brand).__name__}.")
    return {key: cleaned(key, value) for key, value in brand.items()}


def cleaned(key: str, value: Any) -> Any:
    if key == "colour":
        raise InvalidInput(key, 'Spell the key "color".')
    if key not in CLEANERS:
        return value
    text = str(value).strip() if value else ""
    return text and CLEANERS[key](text)


def clean_name(text: str) -> str:
    return arguments.name(" ".join(text.split()))


def clean_color(text: str) -> str:
    if color := colors.parse(text[:100]):
        return color
    raise InvalidInput("color", _("Give an opaque colour as in #2456c9, rgb(36, 86, 201) or navy."))


def clean_logo(text: str) -> str:
    # A host and a path, as copied from an address bar. A file's name alone would pass for a host.
    lacks_scheme = re.match(r"(//)?[\w-]+(\.[\w-]+)+(:[0-9]+)?/.", text)
    scheme, _colon, rest = (f"https://{text.removeprefix('//')}" if lacks_scheme else text).partition(":")
    url = f"{scheme.lower()}:{rest}".replace(" ", "%20")
    try:
        URLValidator(schemes=["http", "https"])(safe_url(url))
    except ValidationError:
        message = _("Give the logo’s whole web address, as in https://example.com/logo.png.")
        raise InvalidInput("logo", message) from None
    return url


CLEANERS = {"name": clean_name, "logo": clean_logo, "color": clean_color}


def brand_of(tenant_id: str | None) -> Brand:
    """Lay a tenant's brand over the site's. It runs the host's code, which may query."""
    site, declared = usable(conf.setting("BRAND"), "the site"), tenants.configured()
    brand = {"name": "", "logo": "", "color": STOCK_COLOR} | site
    if tenant_id:
        tenant = tenants.load(tenant_id) if declared.overrides("brand") else None
        own = {} if tenant is None else usable(declared.brand(tenant) or {}, f"the tenant {tenant_id!r}")
        brand |= {"name": ""} | own  # A tenant's mail goes by its name, and never by the site's.
    color = brand["color"]
    shades = {
        "text_color": colors.text_on(color),
        "link_color": colors.readable_shade(color, colors.WHITE),
        "dark_link_color": colors.readable_shade(color, DARK_CARD),
    }
    return brand | shades | {"name": isolate(brand["name"])}


def usable(brand: Mapping[str, Any], owner: str) -> Brand:
    """Leave out what is blank or wrong. A mistyped colour must not hold a customer's mail up."""
    found = {}
    for key, value in brand.items():
        try:
            found[key] = cleaned(key, value)
        except InvalidInput:
            logger.warning("The %s in the brand of %s is not valid, and is left out.", key, owner)
    return {key: value for key, value in found.items() if value not in (None, "")}
