from datetime import UTC, time
from zoneinfo import ZoneInfo

import pytest

from notifications import Inbox, InvalidInput

NIGHT = {"start": "22:00", "end": "07:00"}
FRIDAYS = {"every": "weekly", "hour": 18, "weekday": 4}
NOTHING = dict.fromkeys(["language", "timezone", "quiet_hours", "digest"])
ODD = [
    True,
    1.5,
    float("nan"),
    10**5000,
    "\0",
    "\ud800",
    "x" * 10_000,
    [[[]]],
    {"x": 1},
    {1: 2},
    b"de",
    object(),
]


@pytest.mark.parametrize(
    ("name", "stored", "spellings"),
    [
        ("language", "de", ["de", " DE ", "de-AT", "de_CH"]),
        ("timezone", "America/New_York", ["america/new york ", ZoneInfo("America/New_York")]),
        ("quiet_hours", NIGHT, [NIGHT, (time(22), time(7)), ["22:00:00", "7.00"], (22, 7), "10 PM – 7am"]),
        (
            "digest",
            FRIDAYS,
            [FRIDAYS, ("Weekly", time(18), "Fri"), {"every": "weekly", "hour": "18", "weekday": "4"}],
        ),
        (
            "digest",
            {"every": "daily", "hour": 8, "weekday": None},
            ["daily", {"every": "daily", "weekday": 3}],
        ),
        (
            "digest",
            {"every": "daily", "hour": 0, "weekday": None},
            [("daily", 0), ("daily", 0.0), ("daily", "12am")],
        ),
        ("digest", None, [None, "", "Off", {"every": "off", "hour": 8}]),
        ("quiet_hours", None, [None, "", {"start": "", "end": ""}]),
    ],
)
def test_each_spelling_means_the_same(ana, name, stored, spellings):
    inbox = Inbox(ana)
    for spelling in spellings:
        inbox.configure(**NOTHING)
        assert inbox.configure(**{name: spelling}) == inbox.settings()
        assert inbox.settings().as_json() == NOTHING | {name: stored}


def test_what_is_left_out_stays_and_none_clears(ana):
    inbox = Inbox(ana)
    inbox.configure(language="fr", quiet_hours=NIGHT, digest=FRIDAYS)
    inbox.configure(digest=None)
    assert inbox.settings().as_json() == NOTHING | {"language": "fr", "quiet_hours": NIGHT}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("language", ["tlh", "../de"]),
        ("timezone", ["Mars/Olympus", "../UTC", "Europe"]),
        (
            "quiet_hours",
            ["22:00", "7-7", "25-7", "22:60-7", "13pm-7", {"start": "22:00"}, (time(22, tzinfo=UTC), 7)],
        ),
        ("quiet_hours", [(odd, 7) for odd in ODD]),
        ("digest", ["hourly", ("daily", 24), ("daily", "8:30"), ("weekly", 8, 7), {"hour": 8}]),
        ("digest", [("daily", odd) for odd in ODD] + [("weekly", 8, odd) for odd in ODD]),
    ],
)
def test_bad_value_is_refused_and_changes_nothing(ana, name, values):
    for value in [*values, *ODD]:
        with pytest.raises(InvalidInput) as refusal:
            Inbox(ana).configure(**{"language": "de", "timezone": "UTC", name: value})
        assert refusal.value.field == name
    assert Inbox(ana).settings().as_json() == NOTHING
