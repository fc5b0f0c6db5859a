"""How the app is wired into the host project."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import distributions
from string import Formatter
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.template import engines
from django.template.backends.django import DjangoTemplates
from django.urls import (
    NoReverseMatch,
    Resolver404,
    URLPattern,
    URLResolver,
    get_resolver,
    get_script_prefix,
    resolve,
    reverse,
)

from notifications.types import registry

OUR_URLS = "notifications.urls"
PUBSUB = "channels_redis.pubsub.RedisPubSubChannelLayer"
REQUEST_PROCESSOR = "django.template.context_processors.request"
OLD_PACKAGES = ("django-notifications-hq", "django-notifications-community")


@register("notifications", Tags.urls)
def check_urls(**kwargs: Any) -> list[CheckMessage]:
    if getattr(settings, "ROOT_URLCONF", None) and "notifications" in get_resolver().app_dict:
        return list(shadowed_urls())
    return [
        Warning(
            "The app's URLs are not included, so the bell, the pages and the links in push and mail cannot work.",
            'Add path("", include("notifications.urls")) to the root urlpatterns, in no further namespace.',
            id="notifications.W030",
        )
    ]


def shadowed_urls() -> Iterator[CheckMessage]:
    """Django takes the first pattern that matches, so a catch-all above ours answers in our place."""
    taken: dict[str, list[str]] = defaultdict(list)
    for path in sample_paths(get_resolver(OUR_URLS).url_patterns):
        with suppress(Resolver404):
            match = resolve(path)
            if "notifications" not in match.app_names:
                taken[match.route].append(path)
    for route, paths in taken.items():
        yield Warning(
            f"The URL pattern {route!r} comes before the app's, and takes {len(paths)} of its paths, "
            f"such as {min(paths, key=len)}.",
            'Move path("", include("notifications.urls")) above that pattern in the root urlpatterns.',
            id="notifications.W036",
        )


def sample_paths(patterns: Iterable[URLPattern | URLResolver]) -> Iterator[str]:
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from sample_paths(pattern.url_patterns)
        elif pattern.name:
            arguments = [UUID(int=0)] * pattern.pattern.regex.groups
            with suppress(NoReverseMatch, Resolver404):
                path, unprefixed = (
                    "/" + reverse(name, urlconf, arguments).removeprefix(get_script_prefix())
                    for name, urlconf in [(f"notifications:{pattern.name}", None), (pattern.name, OUR_URLS)]
                )
                yield path
                # Most of our routes also take a trailing slash, and some catch-alls take nothing else.
                resolve(f"{unprefixed}/", OUR_URLS)
                yield f"{path}/"


@register("notifications")
def check_project(**kwargs: Any) -> list[CheckMessage]:
    return [*template_mistakes(), *layer_mistakes(), *text_mistakes(), *old_packages()]


def template_mistakes() -> Iterator[CheckMessage]:
    backends = [backend for backend in engines.all() if isinstance(backend, DjangoTemplates)]
    if not any(REQUEST_PROCESSOR in backend.engine.context_processors for backend in backends):
        yield Warning(
            "Templates are not given the request, so the bell cannot tell who is signed in.",
            f'Add "{REQUEST_PROCESSOR}" to the context_processors of the DjangoTemplates backend.',
            id="notifications.W031",
        )


def layer_mistakes() -> Iterator[CheckMessage]:
    backend = str(getattr(settings, "CHANNEL_LAYERS", {}).get("default", {}).get("BACKEND"))
    hint = f'Use "{PUBSUB}", or remove CHANNEL_LAYERS so that live updates go through the database.'
    if backend.endswith(".InMemoryChannelLayer"):
        message = "The in-memory channel layer carries nothing from a worker to a web process."
        yield Warning(message, hint, id="notifications.W032")
    elif backend.endswith(".RedisChannelLayer"):
        message = "RedisChannelLayer drops idle connections and loses part of a burst, so badges would lag."
        yield Warning(message, hint, id="notifications.W033")


def text_mistakes() -> Iterator[CheckMessage]:
    """A lazy text cannot be read when its class is made, so it is checked here."""
    for notification_type in registry.declared.values():
        try:
            list(Formatter().parse(str(notification_type.text)))
        except ValueError as error:
            hint = "Close each {placeholder}, and write a brace of your own as {{ or }}."
            yield Error(
                f"The text is not a format string: {error}.", hint, notification_type, id="notifications.E034"
            )


def old_packages() -> Iterator[CheckMessage]:
    for name in OLD_PACKAGES:
        if any(distributions(name=name)):
            yield Error(
                f"{name} is installed too, and both packages keep their files in notifications/.",
                f"Run `pip uninstall {name} django-belfry`, and then install django-belfry again.",
                id="notifications.E035",
            )
