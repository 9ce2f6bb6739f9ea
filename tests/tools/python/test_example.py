import mobpack
from tests.model_server import ModelServer
from tests.tools.python.support_desk import EXAMPLE, TICKET, check_reply, desk_model


def test_the_support_desk_searches_calls_a_tool_and_waits_for_an_approval(monkeypatch):
    with ModelServer(desk_model) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        parked = mobpack.run(
            EXAMPLE, TICKET, params={"plan": "team"}, model="openai/test", allow=["python"]
        )
        (asked,) = parked.approvals
        assert (parked.status, asked.tool) == ("parked", "refund")
        assert "RF-" not in str(server.requests)
        report = mobpack.resume(parked.run_id, {asked.call_id: True}, allow=["python"])
    check_reply(report.result, asked.call_id)
