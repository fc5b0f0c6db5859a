"""The OpenAPI file of the whole site, held against the running code by tools that know nothing else."""

import json
import re
import subprocess
import sys
from datetime import timedelta
from importlib import import_module
from uuid import uuid4

import pytest
import schemathesis
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from notifications import Actor, Inbox, conf, watch_token
from tests.support.credentials import jwt_for, jwt_headers
from tests.support.types.api import Petition
from tests.support.types.conversations import Discussed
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
    components = schema["components"]["schemas"]
    Hello.send(ana)
    (item,) = api.get("?bundled=true").json()["results"]
    assert list(item) == list(components["InboxNotification"]["properties"])
    assert set(api.get(f"/{item['id']}/deliveries").json()["results"][0]) == set(
        components["InboxDelivery"]["properties"]
    )


def test_every_example_body_is_accepted_and_every_route_with_a_body_has_one(
    schema_file, settings, issue, caller
):
    settings.DEBUG = True  # The sample accounts then have the password that the examples give.
    call_command("load_samples", verbosity=0)
    accounts, tried = get_user_model().objects, 0
    for path, operations in json.loads(schema_file.read_text())["paths"].items():
        for method, operation in operations.items():
            # A refresh token is a secret of one login, so no example can hold one.
            if "requestBody" not in operation or path == "/api/token/refresh":
                continue
            examples = operation["requestBody"]["content"]["application/json"].get("examples")
            assert examples, (method, path)
            user = accounts.get(username="sample-sensor" if "temperature" in path else "sample-ana")
            for example in examples.values():
                with transaction.atomic():
                    actor, body = accounts.exclude(pk=user.pk).first(), example["value"]
                    Discussed.send(user, actor=actor, subject=issue, payload={"words": "Hi"})
                    if path.endswith(
                        "/watches"
                    ):  # A token is one user's, so the example only shows its place.
                        body = {**body, "token": watch_token(user, actor)}
                    own = Inbox(user).page().items[0] if "notifications" in path else user.activities.first()
                    url = "http://testserver" + re.sub("{.*}", str(own and own.id), path)
                    response = caller(user).request(method.upper(), url, body)
                    transaction.set_rollback(True)
                assert response.status_code < 300, (method, path, response.text)
                assert str(response.status_code) in operation["responses"], (method, path)
                tried += 1
    assert tried > 15


def test_every_refusal_that_a_route_gives_is_documented(schema_file, api, caller, ana):
    Petition.send(ana)
    id, seen = api.ids()[0], set()
    visitor, cookie = caller(None), caller(None)
    cookie.client.force_login(ana)
    for path, operations in json.loads(schema_file.read_text())["paths"].items():
        for method, operation in operations.items():
            for known, name in [
                (uuid4(), "grant"),
                ("bad", "grant"),
                (id, "veto"),
                (id, "grant"),
                (id, "grant"),
            ]:
                own = "notifications" in path
                url = "http://testserver" + re.sub(
                    "{.*}", "0", path.replace("{id}", str(known) if own else "0").replace("{name}", name)
                )
                attempts = [
                    (visitor, None, {}),
                    (cookie, None, {}),
                    (api, "{", {}),
                    (api, "x", {"content_type": "text/plain"}),
                    (api, None, {"Transfer-Encoding": "chunked"}),
                    (api, " " * (conf.MAX_BODY_BYTES + 1), {}),
                    *[(api, None, {})] * (method != "delete"),
                ]
                for client, body, options in attempts if own and method != "delete" else attempts[:3]:
                    status = client.request(method.upper(), url, body, **options).status_code
                    assert {str(status), "4XX"} & set(operation["responses"]), (method, path, status)
                    seen.add(status)
                if not own or "{id}" not in path:
                    break
    assert seen >= {400, 401, 403, 404, 409, 411, 413, 415, 422, 426}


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
