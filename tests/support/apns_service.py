"""Apple's push service on loopback: HTTP/2 over TLS, with provider tokens verified. See `https_server` for the rest.

with ApnsService() as apns:                 # NOTIFICATIONS |= apns.settings
    token = apns.install()                  # what an app would register; it takes an IPhone of `phones`
    apns.answers[token] = ["Unregistered"]  # a key of REASONS, or a status
    ...
    apns.messages(token)
"""

import asyncio
import json
import math
import secrets
import tempfile
import time
from contextlib import suppress
from functools import cache
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from tests.support.https_server import LoopbackServer, Request

KEY_ID, TEAM_ID, TOPIC = "SAMPLEKEY1", "SAMPLETEAM", "com.example.app"
# KEY_ID is of the older kind, which covers both environments.
PRODUCTION_KEY_ID, SANDBOX_KEY_ID = "SAMPLEKEY2", "SAMPLEKEY3"

STATUSES = {
    400: """BadCollapseId BadDeviceToken BadExpirationDate BadMessageId BadPriority BadTopic DeviceTokenNotForTopic
        DuplicateHeaders IdleTimeout InvalidPushType MissingDeviceToken MissingTopic PayloadEmpty TopicDisallowed""",
    403: """BadCertificate BadCertificateEnvironment BadEnvironmentKeyIdInToken ExpiredProviderToken Forbidden
        InvalidProviderToken MissingProviderToken UnrelatedKeyIdInToken""",
    404: "BadPath",
    405: "MethodNotAllowed",
    410: "ExpiredToken Unregistered",
    413: "PayloadTooLarge",
    429: "TooManyProviderTokenUpdates TooManyRequests",
    500: "InternalServerError",
    503: "ServiceUnavailable Shutdown",
}
REASONS = {reason: status for status, reasons in STATUSES.items() for reason in reasons.split()}


@cache
def signing_key(key_id):
    """A key, and its .p8 file."""
    key, file = ec.generate_private_key(ec.SECP256R1()), tempfile.NamedTemporaryFile(suffix=".p8")  # noqa: SIM115
    file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    file.flush()
    return key, file


@cache
def verified(authorization):
    """The id of the key that signed a provider token, and when. Both are None unless it is one of the team's keys."""
    token = authorization.partition(" ")[2]
    try:
        key_id = jwt.get_unverified_header(token).get("kid")
        key = signing_key(key_id)[0].public_key()
        claims = jwt.decode(token, key, ["ES256"], issuer=TEAM_ID, leeway=60)  # for a sender's clock
    except jwt.InvalidTokenError:
        return None, None
    return key_id, claims["iat"]


def apns_settings(url):
    key = signing_key(KEY_ID)[1].name
    return {"APNS": {"KEY": key, "KEY_ID": KEY_ID, "TEAM_ID": TEAM_ID, "TOPIC": TOPIC, "URL": url}}


class ApnsService(LoopbackServer):
    def __init__(self, delay=0.0):
        super().__init__(delay)
        self.transports, self.tasks = set(), set()

    def reset(self):
        super().reset()
        self.tokens, self.phones, self.uninstalled_at = set(), {}, {}
        self.sandbox_tokens = set()  # One server stands for both environments, and tells them by the token.

    @property
    def settings(self):
        return apns_settings(self.url)

    def install(self, phone=None, sandbox=False):
        token = secrets.token_hex(32)
        self.tokens.add(token)
        self.phones[token] = phone
        if sandbox:
            self.sandbox_tokens.add(token)
        return token

    def uninstall(self, token):
        self.uninstalled_at[token] = time.time()

    def error_body(self, reason, token):
        body = {"reason": reason}
        if REASONS[reason] == 410:
            body["timestamp"] = math.ceil(self.uninstalled_at.get(token, time.time()) * 1000)
        return json.dumps(body).encode()

    def record(self, request, status):
        super().record(request, status)
        if status == 200:
            self.forward(request)

    def forward(self, request):
        if phone := self.phones.get(request.to):
            phone.push(request.headers, request.json)

    def messages(self, token):
        return [request.json for request in self.accepted_for(token)]

    async def listen(self, context):
        context.set_alpn_protocols(["h2"])
        self.server = await self.loop.create_server(lambda: Connection(self), "127.0.0.1", 0, ssl=context)
        return self.server.sockets[0].getsockname()[1]

    async def stop(self):
        self.server.close()
        for transport in self.transports:
            transport.abort()
        await asyncio.gather(*self.tasks)

    def fault(self, request):
        headers = request.headers
        key_id, issued = verified(headers.get("authorization", ""))
        wrong_key = PRODUCTION_KEY_ID if request.to in self.sandbox_tokens else SANDBOX_KEY_ID
        faults = {
            "MethodNotAllowed": headers[":method"] != "POST",
            "BadPath": not headers[":path"].startswith("/3/device/"),
            "MissingProviderToken": "authorization" not in headers,
            "InvalidProviderToken": issued is None,
            "ExpiredProviderToken": (issued or 0) < time.time() - 3600,
            "BadEnvironmentKeyIdInToken": key_id == wrong_key,
            "MissingTopic": "apns-topic" not in headers,
            "TopicDisallowed": headers.get("apns-topic") != TOPIC,
            "InvalidPushType": headers.get("apns-push-type", "alert") not in ("alert", "background"),
            "BadPriority": headers.get("apns-priority", "10") not in ("1", "5", "10"),
            "BadExpirationDate": not headers.get("apns-expiration", "0").isdigit(),
            "BadCollapseId": len(headers.get("apns-collapse-id", "")) > 64,
            "PayloadEmpty": not request.body,
            "PayloadTooLarge": len(request.body) > 4096,
            "BadDeviceToken": request.to not in self.tokens,
            "Unregistered": request.to in self.uninstalled_at,
        }
        return next((reason for reason, found in faults.items() if found), None)


class Connection(asyncio.Protocol):
    def __init__(self, service):
        self.service, self.open = service, {}

    def connection_made(self, transport):
        self.transport = transport
        self.service.transports.add(transport)
        self.service.peers.add(transport.get_extra_info("peername"))
        if transport.get_extra_info("ssl_object").selected_alpn_protocol() != "h2":
            transport.abort()
        self.h2 = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        self.h2.local_settings = Settings(False, {SettingCodes.MAX_CONCURRENT_STREAMS: 1000})
        self.h2.initiate_connection()
        self.flush()

    def flush(self):
        if (data := self.h2.data_to_send()) and not self.transport.is_closing():
            self.transport.write(data)

    def data_received(self, data):
        for event in self.h2.receive_data(data):
            if isinstance(event, events.RequestReceived):
                headers = dict(event.headers)
                self.open[event.stream_id] = Request(headers[":path"].rpartition("/")[2], headers, b"")
            elif isinstance(event, events.DataReceived):
                self.open[event.stream_id].body += event.data
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                task = asyncio.create_task(self.respond(event.stream_id, self.open.pop(event.stream_id)))
                self.service.tasks.add(task)
                task.add_done_callback(self.service.tasks.discard)
        self.flush()

    async def respond(self, stream, request):
        service = self.service
        service.requests.append(request)
        answer = await service.wait(service.fault(request) or service.next_answer(request.to), self.transport)
        with suppress(ProtocolError):  # The sender has given up on this request.
            status = REASONS.get(answer, answer)
            service.record(request, status)
            headers = [
                (":status", str(status)),
                ("apns-id", request.headers.get("apns-id", str(uuid4()))),
            ]
            self.h2.send_headers(stream, headers, end_stream=answer not in REASONS)
            if answer in REASONS:
                self.h2.send_data(stream, service.error_body(answer, request.to), end_stream=True)
        self.flush()
