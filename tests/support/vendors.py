"""A webhook receiver, Slack, Twilio, two mail APIs and a proxy, on loopback. See `https_server` for the rest."""

import asyncio
import re
import secrets
from base64 import b64encode
from contextlib import suppress
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import CIMultiDict
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.https_server import HttpsServer, LoopbackServer, Request

WEBHOOK_SECRET = "whsec_" + b64encode(b"a sample secret of thirty-two by").decode()


class WebhookReceiver(HttpsServer):
    """Takes a POST at any path, if the `standardwebhooks` package finds it signed with `secret`. Scripted by path."""

    usual_answer = 204
    secret = WEBHOOK_SECRET

    async def handle(self, http):
        request = Request(http.raw_path, http.headers, await http.read())
        try:
            Webhook(self.secret).verify(request.body, dict(http.headers))
        except WebhookVerificationError:
            return await self.respond(http, request, 401)
        return await self.respond(http, request)


class SlackService(HttpsServer):
    """Incoming webhooks, scripted by URL. An answer is a key of `ERRORS`, or a status."""

    ERRORS = {
        **dict.fromkeys(["invalid_payload", "no_text", "too_many_attachments", "user_not_found"], 400),
        **dict.fromkeys(["action_prohibited", "invalid_token", "posting_to_general_channel_denied"], 403),
        **dict.fromkeys(
            ["channel_not_found", "no_active_hooks", "no_service", "no_service_id", "no_team"], 404
        ),
        "team_disabled": 403,
        "channel_is_archived": 410,
        "rate_limited": 429,
        "rollup_error": 500,
    }

    def reset(self):
        super().reset()
        self.hooks = set()

    def install(self):
        hook = f"{self.url}/services/T0SAMPLE/B0SAMPLE/{secrets.token_hex(12)}"
        self.hooks.add(hook)
        return hook

    async def handle(self, http):
        request = Request(self.url + http.path, http.headers, await http.read())
        return await self.respond(http, request, self.fault(request))

    def fault(self, request):
        if request.to not in self.hooks:
            return "no_service"
        if request.headers["Content-Type"].partition(";")[0] != "application/json":
            return "invalid_payload"
        blocks = request.json.get("blocks", [])
        texts = [block["text"]["text"] for block in blocks if "text" in block]
        if len(blocks) > 50 or not all(0 < len(text) <= 3000 for text in texts):
            return "invalid_payload"
        return None if request.json.get("text") or blocks else "no_text"

    def response(self, answer, request):
        return web.Response(
            status=self.ERRORS.get(answer, answer), text="ok" if answer == 200 else str(answer)
        )


class TwilioService(HttpsServer):
    """The Messages resource, scripted by number. An answer is one of Twilio's five-digit codes, or a status."""

    usual_answer = 201
    account_sid, auth_token, sender = "AC" + "0" * 32, "sample-token", "+15005550006"
    STATUSES = {20003: 401, 20404: 404, 20429: 429, 20500: 500, 20503: 503}

    def texts(self, number):
        return [request.form["Body"] for request in self.accepted_for(number)]

    async def handle(self, http):
        body = await http.read()
        form = dict(parse_qsl(body.decode()))
        request = Request(form.get("To"), http.headers, body)
        request.form = form
        login = b64encode(f"{self.account_sid}:{self.auth_token}".encode()).decode()
        faults = {
            20003: http.headers.get("Authorization") != f"Basic {login}",
            20404: http.path != f"/2010-04-01/Accounts/{self.account_sid}/Messages.json",
            21604: http.content_type != "application/x-www-form-urlencoded" or "To" not in form,
            21211: not re.fullmatch(r"\+[1-9]\d{6,14}", form.get("To", "")),
            21606: form.get("From") != self.sender
            and not form.get("MessagingServiceSid", "").startswith("MG"),
            21602: not form.get("Body"),
            21617: len(form.get("Body", "")) > 1600,
        }
        return await self.respond(
            http, request, next((code for code, found in faults.items() if found), None)
        )

    def response(self, answer, request):
        if answer == 201:
            return web.json_response({"sid": "SM" + secrets.token_hex(16), "status": "queued"}, status=201)
        if answer < 600:
            return web.Response(status=answer)
        status = self.STATUSES.get(answer, 400)
        error = {"code": answer, "message": f"Not sent to {request.to}.", "status": status}
        return web.json_response(error, status=status)


class MailApi(HttpsServer):
    """The send APIs of Postmark and Mailjet, as django-anymail calls them. Scripted by recipient, with a status."""

    INACTIVE = "inactive"  # Postmark's answer for an address that has bounced or complained

    @property
    def settings(self):
        """The ANYMAIL setting."""
        return {
            "POSTMARK_API_URL": f"{self.url}/postmark/",
            "POSTMARK_SERVER_TOKEN": "sample",
            "MAILJET_API_URL": f"{self.url}/mailjet/",
            "MAILJET_API_KEY": "sample",
            "MAILJET_SECRET_KEY": "sample",
        }

    async def handle(self, http):
        request = Request(None, http.headers, await http.read())
        if http.path.startswith("/postmark/"):
            request.to = request.json["To"]
            return await self.respond(http, request)
        request.to = request.json["Messages"][0]["To"][0]["Email"]
        return await self.respond(
            http, request, 400 if "Message-ID" in request.json["Globals"]["Headers"] else None
        )

    def response(self, answer, request):
        if "Messages" in request.json:
            sent = {"Status": "success", "To": [{"Email": request.to, "MessageID": 1}]}
            refused = {"Status": "error", "Errors": [{"ErrorCode": "send-0011", "StatusCode": answer}]}
            return web.json_response({"Messages": [sent if answer == 200 else refused]}, status=answer)
        if answer == 200:
            return web.json_response({"ErrorCode": 0, "Message": "OK", "MessageID": "1", "To": request.to})
        if answer == self.INACTIVE:
            said = f"Found inactive addresses: {request.to}. Inactive recipients have bounced."
            return web.json_response({"ErrorCode": 406, "Message": said}, status=422)
        return web.json_response({"ErrorCode": answer, "Message": "Not sent."}, status=answer)


class Proxy(LoopbackServer):
    """An HTTP proxy that tunnels to the given servers and to nothing else. `requests` has each CONNECT."""

    def __init__(self, *servers):
        super().__init__()
        self.ports, self.tunnels = {server.port for server in servers}, set()

    def __enter__(self):
        super().__enter__()
        self.url = f"http://{self.host}"
        return self

    async def listen(self, context):
        self.server = await asyncio.start_server(self.tunnel, "127.0.0.1", 0)
        return self.server.sockets[0].getsockname()[1]

    async def stop(self):
        self.server.close()
        for tunnel in self.tunnels:
            tunnel.cancel()
        await asyncio.gather(*self.tunnels)

    async def tunnel(self, reader, writer):
        self.tunnels.add(asyncio.current_task())
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        method, target, _version = first.split()
        self.requests.append(Request(target, CIMultiDict(line.split(": ", 1) for line in lines), b""))
        port = int(target.rpartition(":")[2])
        if method != "CONNECT" or port not in self.ports or self.answer != 200:
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self.copy(reader, far_writer), self.copy(far_reader, writer))

    async def copy(self, reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
        finally:
            writer.close()
