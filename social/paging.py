"""Paging by id, newest first: a late page costs what the first does, and no row shows twice."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import Model, QuerySet
from django.http import HttpRequest

PAGE_SIZE = 20

Row = TypeVar("Row", bound=Model)


class ListQuery(forms.Form):
    cursor = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    q = forms.CharField(required=False, max_length=100)


class BadQuery(BadRequest):
    def __init__(self, errors: dict[str, list[Any]]) -> None:
        super().__init__(" ".join(f"{field}: {why[0]}" for field, why in errors.items()))
        self.errors = errors


@dataclass
class Page(Generic[Row]):
    items: list[Row]
    next_url: str | None


def list_query(request: HttpRequest) -> dict[str, Any]:
    form = ListQuery(request.GET)
    if not form.is_valid():
        raise BadQuery({field: list(why) for field, why in form.errors.items()})
    return form.cleaned_data


def page_of(rows: QuerySet[Row], request: HttpRequest) -> Page[Row]:
    if cursor := list_query(request)["cursor"]:
        rows = rows.filter(pk__lt=cursor)
    items = list(rows.order_by("-pk")[: PAGE_SIZE + 1])
    if len(items) <= PAGE_SIZE:
        return Page(items, None)
    query = request.GET.copy()
    query["cursor"] = str(items[PAGE_SIZE - 1].pk)
    return Page(items[:PAGE_SIZE], f"{request.path}?{query.urlencode()}")
