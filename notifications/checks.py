"""System checks, for the mistakes that would otherwise be silent. docs/settings.md lists them.

An error is what cannot work. A warning is what works until there is load, a crash or a second process.
"""

import re
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from importlib.metadata import distributions
from importlib.util import find_spec
from string import Formatter
from typing import Any
from uuid import UUID

from django import urls
from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import DEFAULT_DB_ALIAS, connection, router
from django.db.models import Model
from django.template import engines
from django.template.backends.django import DjangoTemplates
from django.utils.module_loading import import_string

from notifications import conf
from notifications.db import sql
from notifications.delivery import Channel
from notifications.delivery.channels.base import channel_paths, make_channel
from notifications.delivery.channels.email import reply_addresses
from notifications.legacy import importing
from notifications.models import InboxState
from notifications.preferences import choices
from notifications.types import brands, registry, tenants
from notifications.types.errors import InvalidInput
from notifications.work import queue
from notifications.work.timings import Timings

Problems = Iterator[CheckMessage]

HOST = r"([\w*.-]+|\[[0-9a-fA-F:]+\])(:(\d{1,5}|\*))?"
PACKAGES = {"django_q": "django-q2", "celery": "celery", "tasks": "django-tasks"}
SQLITE_OPTIONS = '{"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 20}'
READ_COMMITTED = 2  # in psycopg's IsolationLevel
OUR_URLS = "notifications.urls"
PUBSUB = "channels_redis.pubsub.RedisPubSubChannelLayer"
REQUEST_PROCESSOR = "django.template.context_processors.request"
OLD_PACKAGES = ("django-notifications-hq", "django-notifications-community")


def problem(code: str, message: str, hint: str, obj: object = None) -> CheckMessage:
    return (Error if code.startswith("E") else Warning)(message, hint, obj, id=f"notifications.{code}")


def check(find: Callable[[], Problems]) -> Callable[..., list[CheckMessage]]:
    """Register a function that yields problems."""
    return register(lambda **kwargs: list(find()), "notifications")


def is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)


# The NOTIFICATIONS setting


def matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def is_channel_table(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        matches(rf"[\w.:-]{{1,{conf.MAX_NAME_LENGTH}}}", name) and name != "inbox" and isinstance(path, str)
        for name, path in value.items()
    )


# For each key: whether a value will do, and what to write instead.
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "SITE_URL": (
        lambda value: not value or matches(rf"https?://{HOST}(/[^\s?#]*)?", value),
        'Use the address of the site with its scheme, as in "https://example.com".',
    ),
    "RETENTION_DAYS": (
        lambda value: type(value) is int and 1 <= value <= 36_500,
        "Use a whole number of days from 1 to 36500, as an int.",
    ),
    "UNREAD_RETENTION_DAYS": (
        lambda value: value is None or (type(value) is int and 1 <= value <= 36_500),
        "Use a whole number of days from 1 to 36500, as an int, or None to keep unread notifications.",
    ),
    "CHUNK_SIZE": (
        lambda value: type(value) is int and 1 <= value <= 20_000,
        "Use a whole number of rows from 1 to 20000, as an int.",
    ),
    "PUSH_HOSTS": (
        lambda value: isinstance(value, list | tuple | set) and all(matches(HOST, host) for host in value),
        'Use a list of "host" or "host:port" patterns with no scheme or path, as in ["*.push.apple.com"].',
    ),
    "QUEUE": (
        # Workers take their queues as a list with commas.
        lambda value: value in (None, "") or matches(r"[^\s,]{1,100}", value),
        'Use the name of one queue, with no space or comma, as in "notifications".',
    ),
    "DELIVERY_CHANNELS": (
        is_channel_table,
        'Use a dict of dotted paths, as in {"sms": "myapp.channels.Sms"}, with names other than "inbox".',
    ),
}


@check
def setting() -> Problems:
    given = getattr(settings, "NOTIFICATIONS", {})
    if not isinstance(given, Mapping):
        hint = 'Write NOTIFICATIONS = {"SITE_URL": "https://example.com"}, or leave it out.'
        yield problem("E001", "NOTIFICATIONS is not a dict.", hint)
        return
    for key, value in given.items():
        if key not in conf.DEFAULTS:
            close = get_close_matches(str(key).upper(), conf.DEFAULTS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(conf.DEFAULTS)}."
            yield problem("E002", f"NOTIFICATIONS has the unknown key {key!r}.", hint)
        elif key in RULES and not RULES[key][0](value):
            yield problem("E003", f"NOTIFICATIONS[{key!r}] is not valid: {value!r}.", RULES[key][1])
    try:
        brands.clean_brand(conf.setting("BRAND"))
    except InvalidInput as error:
        hint = 'Write it as in {"name": "Acme", "logo": "https://example.com/logo.png", "color": "#2456c9"}.'
        yield problem("E003", f"NOTIFICATIONS['BRAND'] is not valid: {error}", hint)
    yield from channel_mistakes()


def channel_mistakes() -> Problems:
    """Load each channel, and run its own check."""
    given = conf.setting("DELIVERY_CHANNELS")
    hint = "Give the dotted path of a subclass of notifications.delivery.Channel that defines deliver()."
    for name, path in channel_paths().items():
        try:
            fault = None if is_subclass(import_string(path), Channel) else f"{path} is not a Channel."
        except Exception as error:
            fault = f"importing {path} raised {error!r}."
        if not fault:
            yield from make_channel(name).check()
        elif is_channel_table(given) and name in given:  # E003 reports a table that is malformed.
            yield problem("E006", f"The channel {name!r} cannot be used: {fault}", hint)


@check
def tenants_class() -> Problems:
    if fault := tenants_fault():
        yield problem(
            "E007",
            f'NOTIFICATIONS["TENANTS"] cannot be used: {fault}',
            "Give the dotted path of a subclass of notifications.Tenants, whose `model` is a model class or None.",
        )


def tenants_fault() -> str | None:
    try:
        configured = tenants.configured()
    except Exception as error:
        return f"loading it raised {error!r}."
    if configured.model is not None and not is_subclass(configured.model, Model):
        return f"its model is {configured.model!r}."
    # Each part is optional, so a misspelled `members` or `current` would silently confine nothing.
    known, own = {name for name in vars(tenants.Tenants) if name[0] != "_"}, vars(type(configured)).keys()
    for name in own - known:
        for meant in get_close_matches(name, known - own, cutoff=0.9):
            return f"it defines {name}, which nothing reads. Did you mean {meant}?"
    return None


@check
def runner() -> Problems:
    name = conf.setting("RUNNER")
    hint = 'Use "django_q", "celery", "tasks", "cron", or the dotted path of a subclass of notifications.work.Runner.'
    if name == "django_q" and not apps.is_installed("django_q"):
        hint = (
            'Add "django_q" to INSTALLED_APPS, and run `manage.py migrate`. For another queue, set '
            'NOTIFICATIONS["RUNNER"] to "celery", "tasks" or "cron".'
        )
        yield problem("E010", "django-q is not installed, so no job can run.", hint)
        return
    if name == "django_q" and not getattr(settings, "Q_CLUSTER", None):
        hint = 'Add Q_CLUSTER = {"orm": "default", "timeout": 60, "retry": 120} to the settings.'
        yield problem("E011", "Q_CLUSTER is not set, so django-q has no broker.", hint)
        return
    try:
        found: Any = import_string(queue.RUNNERS.get(name, name)) if isinstance(name, str) else None
    except ImportError as error:
        if name in PACKAGES:
            hint = f"Run: pip install {PACKAGES[name]}"
        elif meant := get_close_matches(name, queue.RUNNERS, n=1):
            hint = f'Did you mean "{meant[0]}"? {hint}'
        yield problem("E012", f'NOTIFICATIONS["RUNNER"] is {name!r}, which cannot be used: {error}', hint)
        return
    if is_subclass(found, queue.Runner) and found.enqueue is not queue.Runner.enqueue:
        yield from found().check()
    else:
        message = f'NOTIFICATIONS["RUNNER"] is {name!r}, which is no runner that defines enqueue().'
        yield problem("E012", message, hint)


@check
def lane_limits() -> Problems:
    def mistake(message: str) -> CheckMessage:
        hint = (
            'Write it as in "LIMITS": {"email": {"connections": 32, "per_minute": 600}}, with whole numbers from 1 up. '
            f"The channels are: {', '.join(channel_paths())}."
        )
        return problem("E016", f'NOTIFICATIONS["LIMITS"] {message}.', hint)

    limits = conf.setting("LIMITS")
    if not isinstance(limits, Mapping):
        yield mistake("is not a dict")
    for channel, chosen in conf.as_mapping(limits).items():
        if channel not in channel_paths():
            yield mistake(f"names {channel!r}, which is no channel that delivers")
        elif not isinstance(chosen, Mapping):
            yield mistake(f"has {chosen!r} for {channel!r}, which is not a dict")
        for key, value in conf.as_mapping(chosen).items():
            if key not in ("connections", "per_minute", "per_recipient"):
                yield mistake(f"has the unknown key {key!r} for {channel!r}")
            elif value is not None and not (type(value) is int and value > 0):
                yield mistake(f"has {key} = {value!r} for {channel!r}")


@check
def replies_by_mail() -> Problems:
    template = conf.setting("REPLY_TO")
    if template in (None, ""):
        return
    if fault := reply_addresses.fault_of(template):
        hint = 'Use a bare address whose mail reaches this site, as in "reply+{token}@in.example.com".'
        yield problem("E046", f'NOTIFICATIONS["REPLY_TO"] is {template!r}, which {fault}.', hint)
    if not all(map(find_spec, ("lxml", "quotequail"))):
        message = 'NOTIFICATIONS["REPLY_TO"] is set, but the packages that read replies are not installed.'
        yield problem("E047", message, 'Run: pip install "django-belfry[replies]"')


@check
def timings() -> Problems:
    names, given = [field.name for field in fields(Timings)], conf.setting("WORKER")
    wrong = [
        repr(name)
        for name, value in conf.as_mapping(given).items()
        if name not in names or type(value) not in (int, float) or not value > 0
    ]
    if wrong or not isinstance(given, Mapping):
        what = f"is wrong in {', '.join(wrong)}" if wrong else "is not a dict"
        hint = f"Give a number of seconds above 0 for any of: {', '.join(names)}."
        yield problem("E019", f'NOTIFICATIONS["WORKER"] {what}.', hint)


# The database


@check
def database() -> Problems:
    options = connection.settings_dict["OPTIONS"]
    if connection.vendor == "sqlite":
        yield from sqlite_mistakes(options)
    elif connection.vendor == "postgresql":
        yield from postgresql_mistakes(options)
    else:
        message = f"Notifications cannot be stored in {connection.display_name}."
        hint = 'Use PostgreSQL or SQLite as DATABASES["default"].'
        yield problem("E020", message, hint)
    if not settings.USE_TZ:
        message = "USE_TZ is off, but quiet hours, digests and timers need times with a zone."
        yield problem("E021", message, "Set USE_TZ = True.")
    if router.db_for_write(get_user_model()) != DEFAULT_DB_ALIAS:
        message = "Users are not in the default database, where inboxes are joined to them."
        hint = 'Make the database that holds the users DATABASES["default"].'
        yield problem("E022", message, hint)
    if not router.allow_migrate_model(DEFAULT_DB_ALIAS, InboxState):
        yield problem(
            "E027",
            "A database router keeps the app's tables out of the default database, where it looks for them.",
            'Have DATABASE_ROUTERS leave the app "notifications" in "default". '
            "With django-tenants, list it in SHARED_APPS.",
        )


@check
def tenant_schemas() -> Problems:
    """Find apps whose tables django-tenants copies for each tenant. A worker sees only the shared tables."""
    per_tenant = list(getattr(settings, "TENANT_APPS", ()))
    for name, tenant_type in getattr(settings, "TENANT_TYPES", {}).items():
        if name != getattr(settings, "PUBLIC_SCHEMA_NAME", "public"):
            per_tenant += tenant_type.get("APPS", ())
    consequences = {
        "notifications": "no worker would find its notifications, and nothing would be delivered",
        "django_q": "no worker would find its tasks",
        get_user_model()._meta.app_config.name: "two tenants' users with the same id would share one inbox",
    }
    for app, consequence in consequences.items():
        if any(entry == app or entry.startswith(f"{app}.apps.") for entry in per_tenant):
            message = f"{app} is in TENANT_APPS, so each schema has its own tables: {consequence}."
            hint = f'List "{app}" in SHARED_APPS only, and pass tenant= when you send.'
            yield problem("E028", message, hint)


def sqlite_mistakes(options: dict[str, Any]) -> Problems:
    if sqlite3.sqlite_version_info < (3, 35):
        message = f"SQLite {sqlite3.sqlite_version} has no RETURNING."
        yield problem("E020", message, "Use SQLite 3.35 or later, or PostgreSQL.")
    present = {
        "WAL": re.search(r"journal_mode\W+wal", options.get("init_command", ""), re.IGNORECASE),
        "immediate transactions": str(options.get("transaction_mode")).upper() in {"IMMEDIATE", "EXCLUSIVE"},
        "a timeout of 20 seconds": options.get("timeout", 5) >= 20,
    }
    missing = [name for name, found in present.items() if not found]
    if missing and not connection.is_in_memory_db():  # type: ignore[attr-defined]
        yield problem(
            "W023",
            f"SQLite is set up without {', '.join(missing)}. The web server and the worker both write, "
            'so under load one of them would fail with "database is locked".',
            f'Set DATABASES["default"]["OPTIONS"] = {SQLITE_OPTIONS}',
        )


def postgresql_mistakes(options: dict[str, Any]) -> Problems:
    if options.get("isolation_level", READ_COMMITTED) > READ_COMMITTED:
        message = "Above READ COMMITTED, two writes to one inbox fail where they would take turns."
        hint = 'Remove "isolation_level" from DATABASES["default"]["OPTIONS"].'
        yield problem("W024", message, hint)
    # Web processes may pool, and a check is not told which command runs it.
    if options.get("pool") and "qcluster" in sys.argv:
        message = "psycopg's connection pool does not survive the forks of qcluster."
        hint = 'Set "pool" in web processes only, and give workers a CONN_MAX_AGE instead.'
        yield problem("E025", message, hint)


@register("notifications", Tags.database)
def check_contents(databases: Sequence[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """Check what is stored, when Django names the database: for `migrate` and `check --database`.

    Django 6.1 also names it for `check --tag notifications`. `notifications_status` calls this itself.
    """
    if DEFAULT_DB_ALIAS not in (databases or ()):
        return []
    return [*default_isolation(), *old_table_in_the_way(), *orphaned_choices()]


def default_isolation() -> Problems:
    if connection.vendor != "postgresql":
        return
    [(level, user, database)] = sql.run(
        "SELECT current_setting('default_transaction_isolation'), quote_ident(current_user), "
        "quote_ident(current_database())"
    )
    if level in ("repeatable read", "serializable"):
        yield problem(
            "W024",
            f"The database's default isolation level is {level.upper()}, "
            "so two writes to one inbox fail where they would take turns.",
            f"Run: ALTER ROLE {user} IN DATABASE {database} SET default_transaction_isolation = 'read committed'; "
            'and remove any such setting from DATABASES["default"]["OPTIONS"].',
        )


def old_table_in_the_way() -> Problems:
    if importing.blocks_deleting_users():
        yield problem(
            "W026",
            f"The table of django-notifications, {importing.TABLE}, still refers to users, so they cannot be deleted.",
            f"Run `manage.py notifications_import`, check the result, and then: DROP TABLE {importing.TABLE};",
        )


def orphaned_choices() -> Problems:
    for field, known in {"type": registry.declared, "channel": conf.channel_names()}.items():
        option = " --channel" if field == "channel" else ""
        for name in sorted(choices.stored_names(field) - set(known)):
            yield problem(
                "W029",
                f"Stored preferences name the {field} {name!r}, which no code declares. "
                "If it was renamed, users who switched it off get it again.",
                f"Run `manage.py notifications_rename{option} {name} NEW_NAME`. "
                f"If it is gone for good, run `manage.py notifications_rename{option} {name} --forget`.",
            )


# How the app is wired into the project


@register("notifications", Tags.urls)
def check_urls(**kwargs: Any) -> list[CheckMessage]:
    if getattr(settings, "ROOT_URLCONF", None) and "notifications" in urls.get_resolver().app_dict:
        return list(shadowed_urls())
    message = (
        "The app's URLs are not included, so the bell, the pages and the links in push and mail cannot work."
    )
    hint = 'Add path("", include("notifications.urls")) to the root urlpatterns, in no further namespace.'
    return [problem("W030", message, hint)]


def shadowed_urls() -> Problems:
    """Find patterns above ours, such as a catch-all, that Django would match first."""
    taken: dict[str, list[str]] = defaultdict(list)
    for path in sample_paths(urls.get_resolver(OUR_URLS).url_patterns):
        with suppress(urls.Resolver404):
            match = urls.resolve(path)
            if "notifications" not in match.app_names:
                taken[match.route].append(path)
    for route, paths in taken.items():
        yield problem(
            "W036",
            f"The URL pattern {route!r} comes before the app's, and takes {len(paths)} of its paths, "
            f"such as {min(paths, key=len)}.",
            'Move path("", include("notifications.urls")) above that pattern in the root urlpatterns.',
        )


def sample_paths(patterns: Iterable[urls.URLPattern | urls.URLResolver]) -> Iterator[str]:
    for pattern in patterns:
        if isinstance(pattern, urls.URLResolver):
            yield from sample_paths(pattern.url_patterns)
        elif pattern.name:
            arguments = [UUID(int=0)] * pattern.pattern.regex.groups
            with suppress(urls.NoReverseMatch, urls.Resolver404):
                path, unprefixed = (
                    "/" + urls.reverse(name, urlconf, arguments).removeprefix(urls.get_script_prefix())
                    for name, urlconf in [(f"notifications:{pattern.name}", None), (pattern.name, OUR_URLS)]
                )
                yield path
                # Most of our routes also take a trailing slash, and some catch-alls take nothing else.
                urls.resolve(f"{unprefixed}/", OUR_URLS)
                yield f"{path}/"


@check
def templates() -> Problems:
    backends = [backend for backend in engines.all() if isinstance(backend, DjangoTemplates)]
    if not any(REQUEST_PROCESSOR in backend.engine.context_processors for backend in backends):
        message = "Templates are not given the request, so the bell cannot tell who is signed in."
        hint = f'Add "{REQUEST_PROCESSOR}" to the context_processors of the DjangoTemplates backend.'
        yield problem("W031", message, hint)


@check
def channel_layer() -> Problems:
    backend = str(getattr(settings, "CHANNEL_LAYERS", {}).get("default", {}).get("BACKEND"))
    hint = f'Use "{PUBSUB}", or remove CHANNEL_LAYERS so that live updates go through the database.'
    if backend.endswith(".InMemoryChannelLayer"):
        message = "The in-memory channel layer carries nothing from a worker to a web process."
        yield problem("W032", message, hint)
    elif backend.endswith(".RedisChannelLayer"):
        message = "RedisChannelLayer drops idle connections and loses part of a burst, so badges would lag."
        yield problem("W033", message, hint)


@check
def texts() -> Problems:
    """Parse each type's text. A lazy one cannot be read yet when its class is made."""
    for notification_type in registry.declared.values():
        try:
            list(Formatter().parse(str(notification_type.text)))
        except ValueError as error:
            hint = "Close each {placeholder}, and write a brace of your own as {{ or }}."
            yield problem("E034", f"The text is not a format string: {error}.", hint, notification_type)


@check
def old_packages() -> Problems:
    for name in OLD_PACKAGES:
        if any(distributions(name=name)):
            message = f"{name} is installed too, and both packages keep their files in notifications/."
            hint = f"Run `pip uninstall {name} django-belfry`, and then install django-belfry again."
            yield problem("E035", message, hint)
