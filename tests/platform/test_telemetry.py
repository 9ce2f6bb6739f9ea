"""Traces of a whole run, as a collector receives them."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from mobpack.platform.telemetry import tracer_from_environment
from tests.cli import teams
from tests.cli.commands import mobpack
from tests.model_server import Answer, ModelServer, error
from tests.providers.teams import mobpack_command, write_team

CLIENT, ERROR = 3, 2


@contextmanager
def collector():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}, received
        server.shutdown()


def attributes(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


def traced_run(tmp_path, script):
    with collector() as (env, received), ModelServer(script) as server:
        run = "run", write_team(tmp_path), "--prompt", "A private matter"
        done = mobpack_command(*run, env=env | server.env)
    assert attributes(received[0].resource)["service.name"] == "mobpack", done.stderr
    assert "private matter" not in str(received) and "sk-test" not in str(received)
    return [span for batch in received for scope in batch.scope_spans for span in scope.spans]


def test_a_run_is_one_trace_named_by_the_genai_conventions(tmp_path):
    spans = traced_run(tmp_path, ["a", "b", "c", Answer(calls=[("peers", {})]), "Done."])
    by_id = {span.span_id: span for span in spans}

    def path(span):
        return (
            [*path(by_id[span.parent_span_id]), span.name] if span.parent_span_id else [span.name]
        )

    (run,) = [span.name for span in spans if not span.parent_span_id]
    analyst = [run, "step findings", "invoke_agent analyst", "chat test"]
    lead = [run, "step report", "invoke_agent lead"]
    paths = list(map(path, spans))
    assert paths.count(analyst) == 3 and paths.count([*lead, "chat test"]) == 2
    assert [*lead, "execute_tool peers"] in paths

    known = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI_")}
    subjects = {
        "invoke_workflow": "gen_ai.workflow.name",
        "invoke_agent": "gen_ai.agent.name",
        "chat": "gen_ai.request.model",
        "execute_tool": "gen_ai.tool.name",
    }
    assert subjects.keys() <= {value.value for value in conventions.GenAiOperationNameValues}
    for span in spans:
        found = attributes(span)
        assert {name for name in found if not name.startswith("mobpack.")} <= known
        if not span.name.startswith("step "):
            operation = found["gen_ai.operation.name"]
            assert span.name == f"{operation} {found[subjects[operation]]}"
        if span.name == "chat test":
            assert (span.kind, found["gen_ai.provider.name"]) == (CLIENT, "openai")
            assert (found["gen_ai.usage.input_tokens"], found["gen_ai.usage.output_tokens"]) == (
                10,
                5,
            )


def test_a_failure_marks_every_span_above_it(tmp_path):
    spans = traced_run(tmp_path, ["a", "b", "c", error(401, "no")])
    failed = {
        s.name.split()[0]: attributes(s)["error.type"] for s in spans if s.status.code == ERROR
    }
    assert failed.keys() == {"chat", "invoke_agent", "step", "invoke_workflow"}
    assert failed["chat"] == "unauthorized"


def test_a_run_joins_the_applications_own_trace(tmp_path):
    program = """
import sys, mobpack
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, kept = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(kept))
trace.set_tracer_provider(provider)
with trace.get_tracer("app").start_as_current_span("request"):
    mobpack.run(sys.argv[1], "Hello", model="rehearsal")
spans = kept.get_finished_spans()
print(len(spans), len({span.context.trace_id for span in spans}))
"""
    output = subprocess.check_output([sys.executable, "-c", program, write_team(tmp_path)])
    assert output.split() == [b"12", b"1"]


def test_a_collector_that_is_down_or_the_console_leaves_the_result_alone(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        env = {
            "OTEL_TRACES_EXPORTER": "otlp,console",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{unheard.getsockname()[1]}",
        }
        run = "run", write_team(tmp_path), "--prompt", "Hi", "--model", "rehearsal", "--json"
        done = mobpack_command(*run, env=env)
    assert json.loads(done.stdout)["status"] == "completed"
    assert "invoke_workflow" in done.stderr and "Traceback" not in done.stderr


def test_it_is_off_unless_configured_and_a_bad_setting_only_warns(monkeypatch):
    assert tracer_from_environment() is None
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")
    with pytest.warns(UserWarning, match="otlp, console or none"):
        assert tracer_from_environment() is None
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    assert tracer_from_environment() is not None
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert tracer_from_environment() is None


def test_items_and_questions_have_spans(tmp_path):
    team = teams.write(tmp_path / "t", teams.MAP + '[flows.main.steps.law]\nask = "Secret?"\n')
    with collector() as (env, received):
        words = ("chat", team, "--model", "rehearsal", "--param", "items=[7, 8]")
        mobpack(*words, input="go\nIrish\n", env=env)
    spans = [span for batch in received for scope in batch.scope_spans for span in scope.spans]
    names = {span.span_id: span.name for span in spans}
    pairs = [(names.get(span.parent_span_id), span.name) for span in spans]
    assert pairs.count(("step review", "item review")) == 2
    assert pairs.count(("item review", "invoke_agent lead")) == 2
    assert ("step law", "question law") in pairs
    items = [attributes(span) for span in spans if span.name == "item review"]
    assert sorted(item["mobpack.item.index"] for item in items) == [0, 1]
    assert "Secret" not in str(received) and "Irish" not in str(received)
