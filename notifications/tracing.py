"""Carries a sender's OpenTelemetry trace to the worker. An event stores the trace, since a task only says "look now".

The packages are looked up among the loaded modules: a process that has not imported them has no tracing set up.
"""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any

logger = logging.getLogger("notifications")


def loaded(name: str) -> Any:
    """Give a module if the process has imported it, and else None."""
    if name in sys.modules:
        with suppress(ImportError):
            return import_module(name)  # This waits while another thread is still importing it.
    return None


def is_on() -> bool:
    trace = loaded("opentelemetry.trace")
    if trace is None:
        return False
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def current() -> str | None:
    """Give the `traceparent` of the active span. Baggage is left behind, as it may be personal."""
    if not is_on():
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


class Span:
    """What may be said of a span once it has begun. Without tracing, it does nothing."""

    def __init__(self, span: Any = None) -> None:
        self.span = span

    def end_as(self, outcome: str, *, is_error: bool) -> None:
        if self.span is None:
            return
        from opentelemetry.trace import StatusCode

        self.span.set_attribute("belfry.outcome", outcome)
        if is_error:
            self.span.set_attribute("error.type", outcome)
            self.span.set_status(StatusCode.ERROR)


@contextmanager
def span(
    name: str, parent: str | None, linked: Sequence[str | None], attributes: Mapping[str, Any]
) -> Iterator[Span]:
    """Open a span under a `traceparent`, or else in a trace of its own. Call it only if tracing `is_on`."""
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    def context_of(traceparent: str | None) -> Context:
        return TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""}, Context())

    others = (context_of(one) for one in dict.fromkeys(linked) if one and one != parent)
    links = [trace.Link(trace.get_current_span(other).get_span_context()) for other in others]
    opened: trace.Span = trace.INVALID_SPAN
    with harmless():
        tracer = trace.get_tracer("notifications")
        opened = tracer.start_span(name, context_of(parent), trace.SpanKind.CONSUMER, attributes, links)
    try:
        # With no exception recorded, since its text may quote a payload or an address.
        with trace.use_span(opened, record_exception=False, set_status_on_exception=False):
            yield Span(opened)
    except Exception as error:
        Span(opened).end_as(type(error).__name__, is_error=True)
        raise
    finally:
        with harmless():
            opened.end()


@contextmanager
def harmless() -> Iterator[None]:
    """The SDK passes on what a host's sampler or span processor raises. That must not cost a message."""
    try:
        yield
    except Exception:
        logger.exception("A span is lost.")


def without_http_spans() -> AbstractContextManager[None]:
    """Keep instrumented HTTP clients from recording URLs, since a device's or a webhook's URL is its secret."""
    utils = loaded("opentelemetry.instrumentation.utils")
    return utils.suppress_http_instrumentation() if utils else nullcontext()
