"""The recipes for OpenTelemetry and Sentry, with the real SDKs. Those are global, so they run in other processes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module

import pytest

from notifications import tracing
from notifications.models import Event
from tests.project.manual import append
from tests.recipes.project import Tracker
from tests.support.processes import Process
from tests.support.servers import Redis
from tests.support.site import CeleryWorker
from tests.support.telemetry import Telemetry, attributes
from tests.support.types.engine import Hello
from tests.support.vendors import WEBHOOK_SECRET, WebhookReceiver
from tests.support.waiting import wait_until

TYPES = """
from datetime import timedelta
import os
from notifications import ON, Address, NotificationType
from tracker.models import User

class Paid(NotificationType):
    name = "paid"
    text = "You were paid for {item}"
    channels = {"inbox": ON, "email": ON, "webhook": ON}
    email_after = timedelta()

    def audience(self, event):
        return User.objects.all()

    def addresses(self, event):
        return [Address("webhook", os.environ["HOOK"])]

    def should_deliver(self, user, notification):
        return not (user and user.username == "fails") or int(notification.payload["item"] + user.email)
"""
CHANNEL = f"""
import os
from notifications.delivery import Webhook

class Hook(Webhook):
    private_hosts = [os.environ["HOOK"].split("/")[2]]

    def secrets(self, address):
        return [{WEBHOOK_SECRET!r}]
"""
VIEW = """
from django.http import HttpResponse
from tracker.notifications import Paid

def pay(request):
    Paid.publish(payload={"item": request.POST["item"]})
    return HttpResponse()

urlpatterns += [path("pay", pay)]
"""
SETTINGS = """
import os
from config.mail import mail_settings
globals().update(mail_settings(os.environ["EMAIL_URL"], None))
NOTIFICATIONS |= {"DELIVERY_CHANNELS": {"webhook": "tracker.channels.Hook"}, "RUNNER": os.environ["RUNNER"]}
Q_CLUSTER |= {"workers": 1, "poll": 0.05}
CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL")
"""
INSTRUMENTS = """
from opentelemetry.instrumentation.aiohttp_client import AioHttpClientInstrumentor
from opentelemetry.instrumentation.celery import CeleryInstrumentor
import tests.support.celery_app
AioHttpClientInstrumentor().instrument()
CeleryInstrumentor().instrument()
"""
PAY = """
from django.core.management import call_command
from django.test import Client
from notifications.testing import run_jobs
from tracker.models import User
call_command("migrate", run_syncdb=True, verbosity=0)
User.objects.bulk_create(User(username=name, email=f"{{name}}@hushed.example") for name in {names})
for item in {items}:
    Client().post("/pay", {{"item": item}})
"""


@pytest.fixture
def telemetry():
    with Telemetry() as server:
        yield server


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
def project(tmp_path, telemetry, hook, smtp):
    def build(page, runner="cron", **variables):
        variables |= {"EMAIL_URL": smtp.url, "HOOK": f"{hook.url}/hushed-path", "RUNNER": runner}
        tracker = Tracker(tmp_path, page, settings=SETTINGS, **telemetry.variables, **variables)
        append(
            tmp_path / "tracker/notifications.py", TYPES + (INSTRUMENTS if page == "opentelemetry" else "")
        )
        append(tmp_path / "tracker/channels.py", CHANNEL)
        append(tmp_path / "urls.py", VIEW)
        return tracker

    return build


@pytest.mark.parametrize(
    "runner",
    [pytest.param("django_q", marks=pytest.mark.sqlite), pytest.param("celery", marks=pytest.mark.redis)],
)
def test_delivery_by_a_real_worker_is_in_the_requests_trace(project, telemetry, smtp, runner):
    smtp.answers["ben@hushed.example"] = ["550 5.1.1 <ben@hushed.example>: no such user"]
    with ExitStack() as stack:
        broker = {"CELERY_BROKER_URL": stack.enter_context(Redis()).url} if runner == "celery" else {}
        tracker = project("opentelemetry", runner, **broker)
        tracker.python(PAY.format(names=["ana", "ben"], items=["a hushed bell"]))
        qcluster = Process([sys.executable, "manage.py", "qcluster"], env=tracker.env, cwd=tracker.folder)
        stack.enter_context(
            CeleryWorker(tracker.env, processes=1, cwd=tracker.folder) if broker else qcluster
        )
        wait_until(lambda: len(telemetry.spans("deliver email") + telemetry.spans("deliver webhook")) == 3)
        tasks = broker and wait_until(lambda: telemetry.spans("run/notifications.work"))

    [request] = telemetry.spans("POST pay")
    ours = [span for span in telemetry.spans() if span.name.startswith(("deliver", "list audience"))]
    assert [(span.trace_id, span.parent_span_id) for span in ours] == [
        (request.trace_id, request.span_id)
    ] * 4
    outcomes = {
        attributes(span)["belfry.outcome"]: span.status.code for span in telemetry.spans("deliver email")
    }
    assert outcomes == {"sent": 0, "address_gone": 2}
    if tasks:
        assert all(span.links for span in ours)
    assert b"hushed" not in telemetry.everything


@pytest.mark.sqlite
def test_merged_mail_and_large_fan_out_link_to_their_requests(project, telemetry):
    names = [f"p{number}" for number in range(102)]
    again = "run_jobs(); User.objects.exclude(username='p0').delete()\n"
    again += "for item in ('second', 'third'): Client().post('/pay', {'item': item})\nrun_jobs()"
    project("opentelemetry").python(PAY.format(names=names, items=["first"]) + again)

    first, *later = (span.span_id for span in telemetry.spans("POST pay"))
    *fan_out, merged = telemetry.spans("deliver email")
    places = [(span.parent_span_id, [link.span_id for link in span.links]) for span in fan_out]
    assert (places.count((first, [])), places.count((b"", [first]))) == (100, 2)
    assert (merged.parent_span_id, {link.span_id for link in merged.links}) == (b"", set(later))


BROKEN_PROCESSOR = """
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor
class Broken(SpanProcessor):
    def on_end(self, span):
        1 / 0
trace.get_tracer_provider().add_span_processor(Broken())
run_jobs()
from notifications.models import Delivery
print(set(Delivery.objects.values_list("state", flat=True)) == {Delivery.State.SENT})
"""


@pytest.mark.sqlite
def test_span_processor_that_raises_costs_no_message(project):
    printed = project("opentelemetry").python(PAY.format(names=["ana"], items=["a bell"]) + BROKEN_PROCESSOR)
    assert (printed.count("A span is lost"), printed.splitlines()[-1]) == (3, "True")


IN_A_REQUEST = """
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.test import Client, RequestFactory
from tracker.models import User
from tracker.notifications import Paid
call_command("notifications_work")
Paid.render = lambda self, item: int(item.payload["item"])
(client := Client()).force_login(User.objects.get(username="ana"))
headers = {"Cookie": f"sessionid={client.cookies['sessionid'].value}", "Referer": User.objects.first().email}
get_wsgi_application()(RequestFactory().get("/api/notifications", headers=headers).environ, print)
"""


@pytest.mark.sqlite
def test_sentry_gets_the_stack_of_a_types_error_and_nothing_private(project, telemetry, hook):
    tracker = project("sentry")
    tracker.python(PAY.format(names=["ana", "fails"], items=["a hushed bell"]))
    append(tracker.folder / "in_a_request.py", IN_A_REQUEST)
    tracker.python("import in_a_request")

    raised = [error["exception"]["values"][0] for error in telemetry.errors()]
    places = [(one["type"], one["stacktrace"]["frames"][-1]["function"]) for one in raised]
    assert places == [("ValueError", "should_deliver"), ("ValueError", "<lambda>")]
    assert len(hook.accepted) == 1
    assert b"hushed" not in telemetry.everything


def test_module_that_another_thread_is_importing_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "slow_tracer.py").write_text("import time\ntime.sleep(0.2)\nis_whole = True")
    monkeypatch.syspath_prepend(tmp_path)
    assert tracing.loaded("slow_tracer") is None
    with ThreadPoolExecutor() as pool:
        pool.submit(import_module, "slow_tracer")
        wait_until(lambda: "slow_tracer" in sys.modules)
        assert tracing.loaded("slow_tracer").is_whole


def test_without_a_tracer_provider_nothing_is_stored(ana):
    import opentelemetry.trace  # noqa: F401

    Hello.send(ana)
    assert (tracing.is_on(), Event.objects.get().trace) == (False, None)
