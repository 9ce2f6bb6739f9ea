"""OpenTelemetry behind the `Tracer` port. Nothing of it is imported unless it is configured."""

import os
import sys
import warnings
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from mobpack_runtime.ports import Span, Tracer

if TYPE_CHECKING:
    from opentelemetry import trace

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
# Each names a plug-in that supplies the exporter's HTTP session, with its credentials.
_OWN_SESSIONS = (
    "OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER",
    "OTEL_PYTHON_EXPORTER_OTLP_HTTP_TRACES_CREDENTIAL_PROVIDER",
)
_EXPORT_SECONDS = 3.0  # a collector that is down must not hold up the end of a run for long


def tracer_from_environment() -> Tracer | None:
    """A tracer on the application's provider, else on one that OTEL_ variables describe.

    Those variables are often set for a whole machine, so one that cannot be obeyed gives a
    warning and never stops a run.
    """
    if _setting("OTEL_SDK_DISABLED") == "true":
        return None
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry import trace

        provider = trace.get_tracer_provider()
        if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return _Tracer(provider, owned=False)
    exporters = _setting("OTEL_TRACES_EXPORTER") or (
        "otlp" if any(map(_setting, _ENDPOINTS)) else ""
    )
    if exporters in ("", "none"):
        return None
    try:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("OTEL_"))
        return _Tracer(_own_provider(exporters, settings), owned=True)
    except ImportError as error:
        reason = f"{error.name} is missing; install mobpack with the extra [otel]"
    except ValueError as error:
        reason = str(error)
    warnings.warn(f"traces are off: {reason}", stacklevel=2)
    return None


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


@cache  # each provider has a thread, so runs with the same settings share one
def _own_provider(exporters: str, settings: frozenset[tuple[str, str]]) -> "trace.TracerProvider":
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "mobpack"}))
    provider = TracerProvider(resource=resource)
    # The SDK's own queue drops spans when a wide fan-out ends all at once.
    queue = None if _setting("OTEL_BSP_MAX_QUEUE_SIZE") else 65_536
    for exporter in [_exporter(name.strip()) for name in exporters.split(",")]:
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=queue))
    return provider


def _exporter(name: str) -> Any:
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stderr)  # stdout is for results
    if name != "otlp":
        raise ValueError(f"OTEL_TRACES_EXPORTER may be otlp, console or none, not {name!r}")
    protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
    if protocol != "http/protobuf":
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, not {protocol!r}")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    from mobpack.platform.requests_session import ProxiedSession

    return OTLPSpanExporter(
        timeout=None if _otlp_setting("TIMEOUT") else _EXPORT_SECONDS,
        session=None if any(map(_setting, _OWN_SESSIONS)) else ProxiedSession(),
    )


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


class _Tracer:
    def __init__(self, provider: "trace.TracerProvider", *, owned: bool) -> None:
        self._tracer = provider.get_tracer("mobpack")
        self._owned: Any = provider if owned else None

    def span(self, name: str, attributes: Mapping[str, object], parent: Span | None = None) -> Span:
        """With no `parent`, it joins the span that the application has open, if any."""
        from opentelemetry.trace import SpanKind, set_span_in_context

        context = set_span_in_context(parent.inner) if isinstance(parent, _Span) else None
        is_remote = attributes.get("gen_ai.operation.name") == "chat"
        kind = SpanKind.CLIENT if is_remote else SpanKind.INTERNAL
        return _Span(self._tracer.start_span(name, context, kind, _known(attributes)))

    def flush(self) -> None:
        """An application flushes its own provider when it sees fit."""
        if self._owned is not None:
            self._owned.force_flush()


class _Span:
    def __init__(self, inner: "trace.Span") -> None:
        self.inner = inner

    def end(self, attributes: Mapping[str, object] | None = None, error: str | None = None) -> None:
        self.inner.set_attributes(_known(attributes or {}))
        if error is not None:
            from opentelemetry.trace import StatusCode

            self.inner.set_attribute("error.type", error)
            self.inner.set_status(StatusCode.ERROR)
        self.inner.end()


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
