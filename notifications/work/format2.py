"""Reads a job that 0.2 stored, which kept its arguments in `cursor`.

A migration would miss some: 0.2's web processes go on storing jobs until they are restarted.
"""

from typing import Any

from notifications.models import Job

Kind = Job.Kind


def convert(job: Job) -> None:
    job.kind, job.arguments, job.cursor = parse(job.kind, job.cursor)
    job.save(update_fields=["kind", "arguments", "cursor"])


def parse(kind: str, stored: Any) -> tuple[str, dict[str, Any], Any]:
    """Give a job's kind, arguments and cursor."""
    match kind, stored:
        case Kind.PUBLISH | Kind.RETRACT, _:
            return kind, {}, stored
        case Kind.ERASE, "second pass":
            return Kind.ERASE_AGAIN, {}, None
        case Kind.ERASE, {"tenants": _}:
            return Kind.ERASE_TENANT, stored, None
        case Kind.RENAME | Kind.SIGNAL, _:
            return kind, stored, None
        case Kind.REFRESH, {"events": events, "after": after}:
            return kind, {"events": events}, after
        case Kind.ANSWER, _:
            return kind, {"last_events": stored}, None
        case Kind.READ, [bundle, below, version]:
            return kind, {"bundle": bundle, "version": version}, below
    return kind, {}, None  # The others can start over.
