"""Requests and the bell, beside the peer."""

import re
from typing import Any

from django.conf import settings
from django.template import engines
from django.test import RequestFactory, override_settings

from benchmarks import data
from benchmarks.data import LARGE, LARGEST, SMALL
from benchmarks.figures import Row
from benchmarks.measuring import expect, fetch, rounds, signed_in, typical
from benchmarks.scenario import Turns, scenario
from benchmarks.sides import Side


def unread_of(size: int) -> int:
    return size * 3 // 10


@scenario("full", peer=True)
def list_api(side: Side) -> Turns:
    for size, gain in {SMALL: 2, LARGE: 2, LARGEST: 5}.items():
        row = Row(f"List API, 25 of {size:,}", gain=gain)
        client = signed_in(data.owner_of_inbox(size))
        expect("items", len(fetch(client, side.list_url).json()[side.list_field]), 25)
        for _ in rounds(4):
            yield [side.sample(row, typical(fetch, client, side.list_url))]


@scenario("full", peer=True)
def page(side: Side) -> Turns:
    for size, gain in {SMALL: 2, LARGEST: 5}.items():
        row = Row(f"The page, 25 of {size:,}", gain=gain)
        client = signed_in(data.owner_of_inbox(size))
        expect("cards", fetch(client, "/notifications").text.count(side.card_mark), 25)
        for _ in rounds(4):
            yield [side.sample(row, typical(fetch, client, "/notifications"))]


@scenario("full", peer=True)
def count_api(side: Side) -> Turns:
    for size, gain in {SMALL: 1, LARGE: 2, LARGEST: 5}.items():
        row = Row(f"Unread count API, inbox of {size:,}", gain=gain)
        client = signed_in(data.owner_of_inbox(size))
        expect("the count", fetch(client, side.count_url).json()[side.count_field], unread_of(size))
        for _ in rounds(4):
            yield [side.sample(row, typical(fetch, client, side.count_url))]


@scenario("full", peer=True)
def bell(side: Side) -> Turns:
    template = engines["django"].from_string(side.bell)
    request: Any = RequestFactory().get("/")
    cases = [
        (SMALL, 0, Row(f"The bell, inbox of {SMALL:,}", gain=1)),
        (LARGEST, 0, Row(f"The bell, inbox of {LARGEST:,}", gain=5)),
        (LARGEST, 2, Row(f"The bell again within 2 s, inbox of {LARGEST:,}", "the peer's cached count")),
    ]
    for size, cache_seconds, row in cases:
        request.user = data.owner_of_inbox(size)
        config = getattr(settings, "DJANGO_NOTIFICATIONS_CONFIG", {}) | {"CACHE_TIMEOUT": cache_seconds}
        with override_settings(DJANGO_NOTIFICATIONS_CONFIG=config):
            drawn = re.findall(r'[>"](\d+)[<"]', template.render({}, request))
            expect("the count is drawn", str(unread_of(size)) in drawn, True)
            for _ in rounds(4):
                yield [side.sample(row, typical(template.render, {}, request))]
