"""Firebase Cloud Messaging (HTTP v1) and Google's OAuth token endpoint, on loopback. See `https_server` for the rest.

with FcmService() as fcm:                   # NOTIFICATIONS |= fcm.settings
    token = fcm.install()                   # what an app would register; it takes a phone of `phones`
    fcm.answers[token] = ["UNAVAILABLE"]    # a key of ERRORS, or a status
    ...
    fcm.messages(token)
"""

import json
import re
import secrets
from functools import cache

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.https_server import HttpsServer, Request
from tests.support.phones import IPhone

PROJECT = "sample-project"
ACCOUNT = f"sender@{PROJECT}.example"
SCOPES = {
    "https://www.googleapis.com/auth/firebase.messaging",
    "https://www.googleapis.com/auth/cloud-platform",
}
GOOGLE_AUDIENCE = "https://oauth2.googleapis.com/token"  # Google's library claims it whatever `token_uri` is.

# By name: the HTTP status, Google's general status, FCM's own code, and the field at fault.
ERRORS = {
    "UNREGISTERED": (404, "NOT_FOUND", "UNREGISTERED", None),
    "NO_SUCH_PROJECT": (404, "NOT_FOUND", None, None),
    "INVALID_TOKEN": (400, "INVALID_ARGUMENT", "INVALID_ARGUMENT", "message.token"),
    "INVALID_FID": (400, "INVALID_ARGUMENT", "INVALID_ARGUMENT", "message.fid"),
    "INVALID_PAYLOAD": (400, "INVALID_ARGUMENT", None, "message.data[0].value"),
    "MALFORMED_TOKEN": (400, "INVALID_ARGUMENT", "INVALID_ARGUMENT", None),
    "APPLE_BAD_TOKEN": (400, "INVALID_ARGUMENT", "INVALID_ARGUMENT", "message.token"),
    "TOO_BIG": (400, "INVALID_ARGUMENT", "INVALID_ARGUMENT", None),
    "UNAUTHENTICATED": (401, "UNAUTHENTICATED", None, None),
    "THIRD_PARTY_AUTH_ERROR": (401, "UNAUTHENTICATED", "THIRD_PARTY_AUTH_ERROR", None),
    "APNS_AUTH_ERROR": (401, "UNAUTHENTICATED", "APNS_AUTH_ERROR", None),
    "PERMISSION_DENIED": (403, "PERMISSION_DENIED", None, None),
    "SENDER_ID_MISMATCH": (403, "PERMISSION_DENIED", "SENDER_ID_MISMATCH", None),
    "QUOTA_EXCEEDED": (429, "RESOURCE_EXHAUSTED", "QUOTA_EXCEEDED", None),
    "PROJECT_QUOTA": (429, "RESOURCE_EXHAUSTED", None, None),
    "INTERNAL": (500, "INTERNAL", "INTERNAL", None),
    "UNAVAILABLE": (503, "UNAVAILABLE", "UNAVAILABLE", None),
}
TEXTS = {
    "MALFORMED_TOKEN": "The registration token is not a valid FCM registration token",
    "INVALID_PAYLOAD": "A value for this registration token is not a string.",
}
# What FCM passes on from APNs: the status and the reason.
FROM_APPLE = {
    "APPLE_BAD_TOKEN": (400, "BadDeviceToken"),
    "THIRD_PARTY_AUTH_ERROR": (403, "InvalidProviderToken"),
}
MESSAGE_FIELDS = {"token", "fid", "notification", "data", "android", "apns", "webpush", "fcm_options"}
ANDROID_FIELDS = {"collapse_key", "priority", "ttl", "data", "notification"}


@cache
def account_key(name="sample"):
    return rsa.generate_private_key(65537, 2048)


def for_apple(message):
    """The payload that FCM gives APNs. It holds nothing of the `android` part, and some fields of Google's own."""
    own = message.get("apns", {}).get("payload", {})
    aps = {"alert": message["notification"], **own.get("aps", {})}
    google = {"gcm.message_id": "1" * 16, "google.c.a.e": "1", "google.c.fid": "f" * 22}
    return {**message.get("data", {}), **own, "aps": aps, **google, "google.c.sender.id": "1" * 12}


class FcmService(HttpsServer):
    def reset(self):
        super().reset()
        self.tokens, self.fids, self.phones = set(), set(), {}
        self.access_tokens, self.logins = set(), 0

    def credentials(self, key=None):
        """The contents of a service account's JSON file."""
        pem = (key or account_key()).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "1",
            "private_key": pem.decode(),
            "client_email": ACCOUNT,
            "token_uri": f"{self.url}/token",
        }

    @property
    def settings(self):
        return {"FCM": {"CREDENTIALS": self.credentials(), "URL": self.url}}

    def install(self, phone=None):
        token = f"{secrets.token_urlsafe(16)}:APA91b{secrets.token_urlsafe(100)}"
        self.tokens.add(token)
        self.phones[token] = phone
        return token

    def install_with_fid(self, phone=None):
        fid = f"f{secrets.token_urlsafe(16)[1:]}"
        self.fids.add(fid)
        self.phones[fid] = phone
        return fid

    def record(self, request, status):
        super().record(request, status)
        if status == 200:
            self.forward(request)

    def forward(self, request):
        phone, message = self.phones.get(request.to), request.json["message"]
        if isinstance(phone, IPhone):
            phone.push(message.get("apns", {}).get("headers", {}), for_apple(message))
        elif phone:
            phone.push(message)

    def messages(self, token):
        return [request.json["message"] for request in self.accepted_for(token)]

    async def handle(self, http):
        if http.path == "/token":
            return self.grant(await http.post())
        request = Request(None, http.headers, await http.read())
        message = request.json["message"]
        request.to = message.get("token") or message.get("fid")
        return await self.respond(http, request, self.fault(http, request))

    def grant(self, form):
        self.logins += 1
        try:
            claims = jwt.decode(
                form["assertion"],
                account_key().public_key(),
                ["RS256"],
                audience=[GOOGLE_AUDIENCE, f"{self.url}/token"],
                issuer=ACCOUNT,
                leeway=60,  # for a sender's clock
            )
        except jwt.InvalidTokenError as error:
            return web.json_response({"error": "invalid_grant", "error_description": str(error)}, status=400)
        if form["grant_type"] != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return web.json_response({"error": "unsupported_grant_type"}, status=400)
        if not SCOPES & set(claims["scope"].split()):
            return web.json_response({"error": "invalid_scope"}, status=400)
        token = f"ya29.{secrets.token_urlsafe(48)}"
        self.access_tokens.add(token)
        return web.json_response({"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def fault(self, http, request):
        message = request.json["message"]
        android, data = message.get("android", {}), message.get("data", {})
        apple_headers = message.get("apns", {}).get("headers", {})
        if http.headers.get("Authorization", "").removeprefix("Bearer ") not in self.access_tokens:
            return "UNAUTHENTICATED"
        if http.path != f"/v1/projects/{PROJECT}/messages:send":
            return "NO_SUCH_PROJECT"
        if (
            set(message) - MESSAGE_FIELDS
            or ("token" in message) == ("fid" in message)
            or set(android) - ANDROID_FIELDS
            or set(message.get("notification", {})) - {"title", "body", "image"}
            or not all(isinstance(value, str) for value in (*data.values(), *apple_headers.values()))
            or any(key in ("from", "message_type") or key.startswith(("google", "gcm")) for key in data)
            or not re.fullmatch(r"\d+(\.\d+)?s", android.get("ttl", "0s"))
            or android.get("priority", "normal").lower() not in ("normal", "high")
        ):
            return "INVALID_PAYLOAD"
        if len(request.body) - len(request.to or "") > 4096:
            return "TOO_BIG"
        if isinstance(self.phones.get(request.to), IPhone):
            payload = json.dumps(for_apple(message), ensure_ascii=False, separators=(",", ":"))
            if len(payload.encode()) > 4096:
                return "TOO_BIG"
        if "fid" in message:
            return None if request.to in self.fids else "INVALID_FID"
        return None if request.to in self.tokens else "INVALID_TOKEN"

    def response(self, answer, request):
        if answer == 200:
            return web.json_response({"name": f"projects/{PROJECT}/messages/{len(self.accepted)}"})
        if isinstance(answer, int):  # from Google's front end, which answers in HTML
            return web.Response(
                status=answer, text=f"<title>Error {answer}</title>", content_type="text/html"
            )
        status, general, code, field = ERRORS[answer]
        details = []
        if code:
            details.append(
                {"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code}
            )
        if field:
            violations = [{"field": field, "description": "Invalid value"}]
            details.append(
                {"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": violations}
            )
        if answer in FROM_APPLE:
            apple = dict(zip(("statusCode", "reason"), FROM_APPLE[answer], strict=True))
            details.append({"@type": "type.googleapis.com/google.firebase.fcm.v1.ApnsError", **apple})
        text = TEXTS.get(answer, "The request failed.")
        error = {"code": status, "message": text, "status": general, "details": details}
        return web.json_response({"error": error}, status=status)
