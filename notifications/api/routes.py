"""Declares a route once, for the URLconf, the parsing of its input and OpenAPI, and serves it.

A route's answer is a TypedDict, so mypy holds the code to what OpenAPI says. A text in `Annotated` describes a
field, and a class there says that the value has the JSON of that class.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from hashlib import blake2b
from inspect import getdoc
from typing import Annotated, Any, TypeVar

from django.core.serializers.json import DjangoJSONEncoder
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseNotModified
from django.urls import URLPattern, URLResolver, include, path, re_path
from django.utils.timezone import get_current_timezone_name
from django.utils.translation import get_language
from django.utils.translation import gettext as _
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import NotFound
from rest_framework.fields import CharField
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.settings import api_settings
from rest_framework.views import APIView

from notifications.api import access, background, errors, fields, parsers
from notifications.types import ids
from notifications.types.errors import InvalidInput
from notifications.types.items import Badge, Item

API = "api/notifications"

Handler = TypeVar("Handler", bound=Callable[..., Any])
ItemJson = Annotated[dict[str, Any], Item]

encode = DjangoJSONEncoder(separators=(",", ":")).encode

routes: list["Route"] = []
views: dict[str, type["Call"]] = {}  # by path


@dataclass
class Route:
    """A decorator that makes a function answer one method of one path.

    The function gets the `Call`, and the path's arguments and the checked input by name. It returns its JSON or
    a response. In OpenAPI, its return type is the answer, and its docstring the summary and the description.
    """

    method: str
    path: str  # under API, if it starts with a slash
    _: KW_ONLY
    # Either is read from both the body and the query. They differ only in where OpenAPI puts them.
    query: type[fields.Input] | None = None
    body: type[fields.Input] | None = None
    versioned: bool = (
        False  # The answer changes only with the inbox's `version`, which it holds, or with a wording.
    )
    name: str = ""  # in place of the function's
    text: str = ""  # in place of its docstring
    url_name: str = ""  # in place of the name. A path goes by that of its first route.
    examples: dict[str, Any] | Callable[[], dict[str, Any]] = field(default_factory=dict)  # bodies, by title
    statuses: dict[Any, tuple[Any, str]] = field(default_factory=dict)  # further answers: a type and a text

    def __call__(self, handler: Handler) -> Handler:
        self.handler: Callable[..., Any] = handler
        self.name, self.text = self.name or handler.__name__, self.text or getdoc(handler) or ""
        if self.path not in views:
            url_name = self.url_name or self.name.replace("_", "-")
            views[self.path] = type(self.name, (Call,), {"url_name": f"api-{url_name}"})
        setattr(views[self.path], self.method, lambda call, request, **given: call.answer(self, given))
        routes.append(self)
        return handler


def urlpatterns() -> list[URLPattern | URLResolver]:
    """List each declared path with and without a trailing slash. A redirect would turn a POST into a GET."""
    top: list[URLPattern] = []
    under_api: list[URLPattern] = []
    # `<id>` matches any word, so the fixed paths come first.
    for full_path in sorted(views, key=lambda one: "<" in one):
        view, pattern = views[full_path], full_path.removeprefix("/")
        patterns = top if pattern == full_path else under_api
        patterns.append(path(pattern, view.as_view(), name=view.url_name))
        patterns.append(path(f"{pattern}/", view.as_view(schema=None)))
    return [*top, path(f"{API}/", include([*under_api, re_path("", NoRoute.as_view(schema=None))]))]


def json_response(data: object, status: int = 200) -> HttpResponse:
    # Not DRF's Response: under ASGI, its late rendering costs one more trip to a thread.
    return HttpResponse(encode(data), content_type="application/json", status=status)


class Narrowing(fields.Input):
    tenant = fields.Text(help_text="Stay within this tenant's notifications and those that have no tenant.")


class OptionalNarrowing(fields.Input):
    """For reading, where a form's blank choice may stand for all tenants."""

    tenant = CharField(required=False)


class AlwaysJSON(DefaultContentNegotiation):
    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class Call(APIView):
    """One request to a route. It sets each DRF policy but authentication, so the host's defaults change nothing."""

    url_name: str
    badge: Badge  # the one that the answer gives
    permission_classes = (IsAuthenticated,)
    parser_classes = (parsers.JSONParser, parsers.FormParser, parsers.MultiPartParser)
    renderer_classes = (JSONRenderer,)
    content_negotiation_class = AlwaysJSON
    throttle_classes = ()
    versioning_class = None
    http_method_names = ["get", "head", "post", "patch", "delete"]

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        view = background.allows_background(super().as_view(**options))
        # Each write commits for itself, so an inbox is never locked for the length of a request.
        for alias in connections:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def setup(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().setup(request, *args, **kwargs)
        self.django_request = request

    @property
    def default_response_headers(self) -> dict[str, str]:
        return {**super().default_response_headers, "Cache-Control": "private, no-cache"}

    def get_exception_handler(self) -> Any:
        return errors.own_exception_handler

    def get_authenticators(self) -> list[BaseAuthentication]:
        """Use the host's classes, and always the login cookie, which the app's own pages call the API with."""
        found = [authenticator() for authenticator in api_settings.DEFAULT_AUTHENTICATION_CLASSES]
        if not any(isinstance(one, SessionAuthentication) for one in found):
            found.append(SessionAuthentication())
        return found

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        writes = request.method not in SAFE_METHODS
        if writes:
            parsers.check_length(request)
        super().initial(request, *args, **kwargs)
        if writes and self.by_cookie:
            # Again, because hosts often subclass SessionAuthentication to switch this check off.
            SessionAuthentication().enforce_csrf(request)
        request.user = access.account_of(request.user)
        self.sources = fields.sources_of(request)
        tenant = fields.read(Narrowing if writes else OptionalNarrowing, self.sources).get("tenant")
        self.caller = access.Caller(self.django_request, tenant)
        self.inbox = self.caller.inbox

    @property
    def by_cookie(self) -> bool:
        return isinstance(self.request.successful_authenticator, SessionAuthentication)

    def answer(self, route: Route, given: dict[str, Any]) -> HttpResponse:
        if "id" in given:
            try:
                given["id"] = ids.parse(given["id"])
            except InvalidInput as error:
                raise InvalidInput("id", error.message) from None
        if shape := route.query or route.body:
            given |= fields.read(shape, self.sources)
        # A proxy that compresses marks a tag as weak, and a cache may offer several.
        held = self.request.META.get("HTTP_IF_NONE_MATCH", "")
        if held and route.versioned and (tag := self.version_tag(self.inbox.badge())) in held:
            return HttpResponseNotModified(headers={"ETag": tag})  # without reading any notification
        data = route.handler(self, **given)
        if isinstance(data, HttpResponse):
            return data
        response = json_response(data)
        if route.method == "get":
            response["ETag"] = tag = (
                self.version_tag(self.badge) if route.versioned else self.etag(response.content)
            )
            if tag in held:
                return HttpResponseNotModified(headers={"ETag": tag})
        return response

    def version_tag(self, badge: Badge) -> str:
        return self.etag((badge.version, badge.wording_revision))

    def etag(self, state: object) -> str:
        """Name what this user and tenant get from this URL, in this language and time zone, while `state` holds."""
        url = self.request.path, self.request.META.get("QUERY_STRING")
        parts = (self.inbox.key, self.caller.tenancy, state, get_language(), get_current_timezone_name(), url)
        return f'"{blake2b(ascii(parts).encode(), digest_size=12).hexdigest()}"'


class NoRoute(Call):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise NotFound(_("The API has no such route."))
