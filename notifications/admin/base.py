"""What our admin pages share: routes with permissions, history entries, and lists that never count a table."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, ClassVar, TypeVar

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.utils import quote
from django.contrib.admin.views.main import ChangeList
from django.contrib.auth import get_permission_codename
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.db.models import F, Max, Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.text import capfirst
from django.views.decorators.http import require_http_methods

from notifications.models import InboxState
from notifications.monitoring import health, statistics
from notifications.types import arguments
from notifications.types.errors import InvalidInput

View = Callable[..., HttpResponse]
M = TypeVar("M", bound=Model)


class NotStored(Exception):
    """What a link or an open page refers to has been deleted since. Staff are told so at `url`."""

    def __init__(self, message: str, url: str) -> None:
        self.message, self.url = message, url


class BaseAdmin(admin.ModelAdmin):
    """Serves only the routes that a subclass lists. Django's own add, change and delete would break the counts."""

    list_per_page = 50
    entry_permission = "view"

    def route(
        self, pattern: str, view: View, name: str, *, needs: str = "view", methods: str = "GET HEAD"
    ) -> URLPattern:
        @require_http_methods(methods.split())
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            if not may(request, needs, self.model):
                raise PermissionDenied
            request.current_app = self.admin_site.name
            try:
                return view(request, **kwargs)
            except InvalidInput as error:
                raise BadRequest(error.message) from None
            except NotStored as error:
                messages.warning(request, error.message)
                return HttpResponseRedirect(error.url)

        wrapped = transaction.non_atomic_requests(self.admin_site.admin_view(guarded))
        return path(pattern, wrapped, name=f"notifications_{self.opts.model_name}_{name}")

    def action(self, pattern: str, view: View, name: str, needs: str = "change") -> URLPattern:
        return self.route(pattern, view, name, needs=needs, methods="POST")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": may(request, self.entry_permission, self.model)}

    def render(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        section = capfirst(self.opts.verbose_name_plural)
        shared = {
            "opts": self.opts,
            "title": section,
            "section": section,
            "section_url": self.url("changelist"),
            "worker_alive": health.worker_alive(),
        }
        context = self.admin_site.each_context(request) | shared | context
        return TemplateResponse(request, f"admin/notifications/{template}.html", context)

    def url(self, name: str, *args: object, model: type[Model] | None = None) -> str:
        page = f"admin:notifications_{(model or self.model)._meta.model_name}_{name}"
        return reverse(page, args=args, current_app=self.admin_site.name)

    def link(self, request: HttpRequest, text: object, model: type[Model], key: object) -> str:
        """Link to a row's page. Staff who may not open it get only the text."""
        if not may(request, "view", model):
            return str(text)
        return format_html('<a href="{}">{}</a>', self.url("change", key, model=model), text)

    def link_to_inbox(self, request: HttpRequest, user: Any) -> str:
        return self.link(request, user.get_username(), InboxState, quote(user.pk))

    def done(self, request: HttpRequest, message: str, url: str) -> HttpResponse:
        self.message_user(request, message)
        return HttpResponseRedirect(url)

    def log(
        self, request: HttpRequest, row: Model | None, message: str, label: object = None, flag: int = CHANGE
    ) -> None:
        """Add to the admin's history. An action on many rows has no `row`, and a `label` for them."""
        LogEntry.objects.create(
            user_id=request.user.pk,  # type: ignore[misc]
            content_type=ContentType.objects.get_for_model(row or self.model, for_concrete_model=False),
            object_id=row and str(row.pk),
            object_repr=str(label or row)[:200],
            action_flag=flag,
            change_message=message,
        )


class NewestFirst(ChangeList):
    """Pages by id with `?before=`, since counting or skipping rows would be slow in a large table."""

    model_admin: "ListAdmin"

    def get_filters_params(self, params: Any = None) -> Any:
        return {name: value for name, value in super().get_filters_params(params).items() if name != "before"}

    def get_results(self, request: HttpRequest) -> None:
        # So that choosing a filter starts from the newest again.
        self.params.pop("before", None)
        self.filter_params.pop("before", None)
        size, before = self.list_per_page, request.GET.get("before")
        found = newest(self.queryset, size + 1, parse_id(before) if before else None)
        self.result_list, self.older = found[:size], found[size - 1].pk if len(found) > size else None
        self.result_count = self.full_result_count = len(self.result_list)
        self.show_admin_actions = False
        page = self.model_admin
        for row, cells in zip(self.result_list, page.cells(request, self.result_list), strict=True):
            row.cells = dict(zip(page.columns, cells, strict=True))


def newest(rows: QuerySet[M], limit: int, before: int | None = None) -> list[M]:
    """Find the rows with the highest ids below `before`, quickly whether the filter matches many or few."""
    found: list[M] = []
    before = before or rows.model._default_manager.aggregate(last=Max("pk", default=0))["last"] + 1
    # A filter that matches many rows fills the page from the recent ones.
    for width in (statistics.rows_at_once(), 10 * statistics.rows_at_once()):
        found += rows.filter(pk__lt=before, pk__gte=before - width).order_by("-pk")[: limit - len(found)]
        before -= width
        if len(found) == limit or before <= 1:
            return found
    # A rare one needs its own index. Adding 0 keeps the planner from walking the whole table by id instead.
    older = rows.alias(place=F("pk") + 0).filter(place__lt=before).order_by("-place")
    older_ids = list(older.values_list("pk", flat=True)[: limit - len(found)])
    return [*found, *rows.filter(pk__in=older_ids).order_by("-pk")]


class ListAdmin(BaseAdmin):
    """Django's own list, narrowed by our filters alone: any other lookup could be slow, or reveal an address."""

    columns: ClassVar[dict[str, Any]]  # the headings, each under the name that admin.css knows it by
    change_list_template = "admin/notifications/list.html"
    actions = None
    list_display_links = None
    sortable_by = ()
    show_facets = admin.ShowFacets.NEVER

    def cells(self, request: HttpRequest, rows: list[Any]) -> Iterable[Sequence[object]]:
        """Yield the `columns` of each row. It gets a whole page, so that it can load what they need at once."""
        raise NotImplementedError

    def get_list_display(self, request: HttpRequest) -> Any:
        def column(name: str) -> Any:
            cell = admin.display(lambda row: row.cells[name], description=self.columns[name])
            cell.__name__ = name
            return cell

        return [column(name) for name in self.columns]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return NewestFirst

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        filters: Any = self.list_filter
        return any(lookup == one.parameter_name for one in filters)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": capfirst(self.opts.verbose_name_plural), "worker_alive": health.worker_alive()}
        return super().changelist_view(request, context | (extra_context or {}))


def filter_by(
    name: str,
    heading: Any,
    matching: Callable[[HttpRequest, str], Q] | None = None,
    options: Callable[[], Iterable[str]] | None = None,
) -> type[admin.SimpleListFilter]:
    """Make a list's filter for the field `name`, or for the condition that `matching` makes of its value.

    It is a box to type in, unless it has `options`. It takes other values too, which old rows may still have.
    """

    class Filter(admin.SimpleListFilter):
        title, parameter_name = heading, name
        template = "admin/filter.html" if options else "admin/notifications/text_filter.html"

        def has_output(self) -> bool:
            return True

        def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
            return [(option, option) for option in options()] if options else []

        def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
            if text := typed(request, name):
                return rows.filter(matching(request, text) if matching else Q((name, text)))
            return rows

    return Filter


def may(request: HttpRequest, action: str, model: type[Model]) -> bool:
    # As everywhere in the admin, who may change may also look.
    actions = ("view", "change") if action == "view" else (action,)
    codenames = (get_permission_codename(one, model._meta) for one in actions)
    return any(request.user.has_perm(f"notifications.{codename}") for codename in codenames)


def two_lines(main: object, detail: object) -> str:
    return format_html('{}<br><span class="quiet">{}</span>', main, detail or "")


def shown_time(moment: datetime) -> str:
    return formats.localize(timezone.localtime(moment))


def typed(request: HttpRequest, name: str) -> str:
    return arguments.label(name, request.GET.get(name, "").strip())


def parse_id(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise BadRequest("This is not an id.")
    return int(text)
