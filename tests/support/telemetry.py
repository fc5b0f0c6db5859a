"""Stand-ins for an OpenTelemetry collector and for Sentry, which the real SDKs post to."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.https_server import HttpsServer, Request, trust


class Telemetry(HttpsServer):
    async def handle(self, http):
        return await self.respond(http, Request(http.path, http.headers, await http.read()))

    @property
    def variables(self):
        """The environment in which a process reports here."""
        return trust() | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_EXPORTER_OTLP_CERTIFICATE": trust()["SSL_CERT_FILE"],
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "SENTRY_DSN": f"https://sample@{self.host}/1",
        }

    @property
    def everything(self):
        return b"".join(request.body for request in self.requests)

    def spans(self, name=None):
        exports = [
            ExportTraceServiceRequest.FromString(one.body) for one in self.requests if one.to == "/v1/traces"
        ]
        scopes = [
            scope
            for export in exports
            for resource in export.resource_spans
            for scope in resource.scope_spans
        ]
        return [span for scope in scopes for span in scope.spans if name in (None, span.name)]

    def errors(self):
        lines = [line for one in self.requests if "envelope" in one.to for line in one.body.splitlines()]
        return [item for item in map(json.loads, lines) if "exception" in item]


def attributes(span):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in span.attributes}
