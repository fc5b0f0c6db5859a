"""What the push toggle and the service worker need from the server, and the list of devices."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpHeaders, HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from notifications import Inbox
from notifications.api.background import never_extends_session
from notifications.delivery import devices, outbox
from notifications.models import Delivery, Reason
from notifications.pages.base import signed_in
from notifications.pages.forms import mutes_of_channel
from notifications.types import ids

SHOW_TEST_FOR = timedelta(minutes=15)


@transaction.non_atomic_requests
@login_not_required
@never_extends_session  # A browser looks for a new script by itself, as after a push.
@require_safe
@cache_control(private=True, no_cache=True)
def service_worker(request: HttpRequest) -> HttpResponse:
    """Serve the worker's script. It must come from the site's own origin, as static files may not."""
    return render(request, "notifications/service-worker.js", content_type="text/javascript; charset=utf-8")


@signed_in()
def state(request: HttpRequest, inbox: Inbox) -> JsonResponse:
    """Say who is signed in and if their push is off, and give the headers for the API. A worker can read no page."""
    csrf_header = HttpHeaders.parse_header_name(settings.CSRF_HEADER_NAME)
    return JsonResponse(
        {
            "account": f"{ids.fingerprint('push', inbox.key):x}",
            "muted": bool(mutes_of_channel(inbox, inbox.mutes(), "push")),
            "headers": {"Content-Type": "application/json", csrf_header: get_token(request)},
        }
    )


class TestResult(NamedTuple):
    text: str
    waiting: bool = False
    failed: bool = False


def device_list(inbox: Inbox) -> dict[str, Any]:
    """List the user's devices, each with its recent test, and those whose test found that they had ended."""
    registered = devices.of(inbox.key)
    recent = outbox.empty_for([inbox.key]).filter(
        purpose=Delivery.Purpose.TEST, created_at__gt=timezone.now() - SHOW_TEST_FOR
    )
    tests = {test.device_id: test for test in recent.order_by("pk")}
    return {
        "devices": [(device, result_of(tests.pop(device.pk, None))) for device in registered],
        "lost_devices": [
            (test.label, result_of(test)) for test in tests.values() if test.reason == Reason.DEVICE_GONE
        ],
    }


def result_of(test: Delivery | None) -> TestResult | None:
    if test is None:
        return None
    if test.state == Delivery.State.SENT:
        return TestResult(
            _("The test was sent. If it did not appear, check the device’s notification settings.")
        )
    why = Reason(test.reason if test.reason in Reason else Reason.ERROR).label
    if test.finished_at:
        return TestResult(_("The test failed. {why}").format(why=why), failed=True)
    if test.reason in ("", Reason.QUEUED):
        return TestResult(_("The test is waiting to be sent…"), waiting=True)
    text = _("The test has not got through, and will be tried again. {why}").format(why=why)
    return TestResult(text, waiting=True, failed=True)
