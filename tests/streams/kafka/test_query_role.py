from threading import Event

from horocast.streams.kafka import query_role
from horocast.streams.kafka.query_role import is_large
from tests.streams.intake.driver import edge, tick
from tests.streams.kafka.running import COUNTS, Running


def test_large_queries_hold_up_neither_boundaries_nor_other_queries(graph, monkeypatch):
    render, go_on = query_role.QueryRole._render, Event()

    def slowly(role, asked):
        if any(is_large(record.value) for record in asked):
            go_on.wait()
        return render(role, asked)

    monkeypatch.setattr(query_role.QueryRole, "_render", slowly)
    large = [{"id": n, "source": "a", "top": 1000, "explain": True} for n in range(200)]
    graph.produce([*large, {"id": "small", "source": "a"}], "queries")
    graph.produce([edge("10:00"), tick("11:00")])
    with Running(graph, *COUNTS) as service:
        try:
            assert [answer["id"] for answer in service.values("answers", 1)] == ["small"]
            assert len(service.values("periods", 1)) == 1
            service.stop()
        finally:
            go_on.set()
    with Running(graph, *COUNTS) as service:
        assert [answer["id"] for answer in service.values("answers", 201)] == ["small", *range(200)]


def test_an_answer_past_its_topic_s_limit_becomes_an_error(graph):
    graph.create("answers", max_message_bytes=1300)
    graph.produce([{"id": 1, "source": "a", "relation": "r" * 300}], "queries")
    graph.produce([{"id": 2, "top": "x"}], "queries")
    with Running(graph, "--interval=1h", "--role=forecaster") as service:
        first, second = service.values("answers", 2)
    assert (first["id"], first["error"]["code"], second["id"]) == (1, "too_large", 2)
