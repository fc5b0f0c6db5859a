"""Takes the mail that django-anymail's inbound webhooks report."""

import logging
from contextlib import suppress
from email import policy
from typing import Any

from notifications import conf

logger = logging.getLogger("notifications")

AS_IT_CAME = policy.default.clone(utf8=True, refold_source="none")


def on_inbound_event(event: Any, **kwargs: Any) -> None:
    """Pass a mail on. An error makes Anymail answer with status 500, so that the provider tries again."""
    if not conf.setting("REPLY_TO") or event.message is None:
        return
    from notifications.inbound import receiving  # Needs the extra `replies`.

    try:
        raw = event.message.as_bytes(policy=AS_IT_CAME)
    except RecursionError:
        logger.warning("A mail was dropped: its parts are nested too deeply.")
        return
    if event.message.envelope_sender in ("", "<>"):  # as of a bounce
        raw = b"Return-Path: <>\n" + raw
    receiving.receive(raw, event.message.envelope_recipient)


def listen() -> None:
    with suppress(ImportError):
        from anymail.signals import inbound

        inbound.connect(on_inbound_event)
