"""The OpenAPI file of the whole site, held against the running code by tools that know nothing else."""

import json
import subprocess
import sys
from datetime import timedelta
from importlib import import_module

import pytest
import schemathesis
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.utils import timezone
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from notifications import Actor, Inbox
from notifications.api.openapi import shapes
from tests.support.credentials import jwt_for, jwt_headers
from tests.support.types.engine import Cheered, Hello
from tests.support.waiting import TIMEOUT

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def schema_file(tmp_path_factory):
    """Fails on any warning, and on a file that is not valid OpenAPI."""
    file = tmp_path_factory.mktemp("openapi") / "schema.json"
    call_command("spectacular", "--validate", "--fail-on-warn", "--format=openapi-json", f"--file={file}")
    return file


@pytest.fixture
def site(schema_file, transactional_db):
    schema = schemathesis.openapi.from_dict(json.loads(schema_file.read_text()))
    schema.app = get_wsgi_application()
    return schema


def test_file_describes_the_streams_and_every_field(schema_file, api, ana):
    schema = json.loads(schema_file.read_text())
    events = schema["paths"]["/api/notifications/events"]["get"]
    socket = schema["paths"]["/ws/notifications"]["get"]
    assert "text/event-stream" in events["responses"]["200"]["content"]
    assert "InboxFrame" in json.dumps(socket["responses"]["101"])
    assert not any(path.endswith("/") for path in schema["paths"])

    # A schema allows more fields than it names, so no other check would miss one.
    Hello.send(ana)
    (item,) = api.get("?bundled=true").json()["results"]
    assert list(item) == list(shapes.Notification().fields)
    assert set(api.get(f"/{item['id']}/deliveries").json()["results"][0]) == set(shapes.Delivery().fields)


def test_schemathesis_finds_no_500_and_no_mismatch(site, api, ana, ben, subscription):
    call_command("load_samples", verbosity=0)
    ana.user_permissions.set(Permission.objects.all())
    api.post("/push/subscriptions", subscription())
    api.patch("/settings", {"quiet_hours": "22-7", "digest": "weekly"})
    headers, answered = jwt_headers(ana), set()
    operations = [result.ok() for result in site.get_all_operations()]

    for operation in operations:
        Hello.send(ana, actor=ben, subject=ben, topic="east", expires_at=timezone.now() + timedelta(days=1))
        Cheered.send(ana, actor=Actor("Remote", None))
        # Random ids and names would only ever meet a 404.
        real = {"username": "ben", **({"id": api.ids()[1]} if "notifications" in operation.path else {})}
        cases = st.one_of(
            [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )

        @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(case=cases, aimed=st.sampled_from([True, False]))
        def exercise(real, case, aimed):
            for name in real.keys() & (case.path_parameters or {}).keys() if aimed else ():
                case.path_parameters[name] = real[name]
            response = case.call(headers={**headers, "Host": "testserver"})
            case.validate_response(response, checks=CHECKS)
            if response.status_code < 300:
                answered.add(case.operation.label)

        exercise(real)

    assert len(operations) > 45
    assert {"GET /api/notifications", "GET /api/notifications/{id}", "GET /api/feed"} <= answered


def test_generated_client_lists_marks_and_catches_up(schema_file, tmp_path, monkeypatch, web, ana, ben):
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = [
        "--path",
        schema_file,
        "--meta",
        "none",
        "--config",
        "config.json",
        "--output-path",
        "generated",
    ]
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    monkeypatch.syspath_prepend(tmp_path)

    Hello.send(ana, actor=ben)
    Hello.send(ana)
    with import_module("generated").AuthenticatedClient(
        web.url, token=jwt_for(ana), timeout=TIMEOUT
    ) as client:

        def call(name, *arguments, **options):
            operation = import_module(f"generated.api.notifications.notifications_{name}")
            return operation.sync(*arguments, client=client, **options)

        page = call("list", unread=True)
        assert [item.text for item in page.results] == ["Someone says hello", "Ben says hello"]
        assert call("read", page.results[1].id).unread_count == 1
        (changed,) = call("changes", since=page.version).changed
        assert (changed.actor.name, changed.read_at) == ("Ben", Inbox(ana).get(changed.id).read_at)

        batch = import_module("generated.models").InboxReadBatchRequest(ids=[page.results[0].id])
        assert call("read_batch", body=batch).unread_count == 0
        assert call("changes", since=-1).errors[0].field == "since"
