"""The same workloads on LangGraph, each step durable before the next. Compiling is not timed."""

import operator
import sqlite3
import time
from itertools import pairwise
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks.workloads.common import ANSWER, report


def timed(graph, path, state):
    db = sqlite3.connect(path, check_same_thread=False)
    saver = SqliteSaver(db)
    saver.setup()
    db.execute("PRAGMA synchronous=FULL")
    compiled = graph.compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**6}
    start = time.perf_counter()
    result = compiled.invoke(state, config, durability="sync")
    seconds = time.perf_counter() - start
    db.close()
    return seconds, result


def chain(size, path):
    class State(TypedDict):
        text: str

    graph, names = StateGraph(State), [f"r{n}" for n in range(size)]
    for name in names:
        graph.add_node(name, lambda state: {"text": ANSWER})
    for before, after in pairwise([START, *names, END]):
        graph.add_edge(before, after)
    return timed(graph, path, {"text": ANSWER})[0]


def fan_out(size, path):
    class State(TypedDict):
        answers: Annotated[list, operator.add]
        text: str

    graph = StateGraph(State)
    graph.add_node("worker", lambda state: {"answers": [ANSWER]})
    graph.add_node("join", lambda state: {"text": ANSWER})
    graph.add_conditional_edges(START, lambda state: [Send("worker", state)] * size)
    graph.add_edge("worker", "join")
    seconds, result = timed(graph, path, {"text": ANSWER})
    assert len(result["answers"]) == size
    return seconds


def extend(messages, writes):
    return [*messages, *(message for write in writes for message in write)]


def talk(size, path, message=str):
    """With DeltaChannel and bare strings: its fastest way to hold a growing conversation."""

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(extend)]

    graph = StateGraph(State)
    for name, other in "ab", "ba":
        graph.add_node(name, lambda state: {"messages": [message(ANSWER)]})
        graph.add_conditional_edges(
            name, lambda state, other=other: other if len(state["messages"]) < size else END
        )
    graph.add_edge(START, "a")
    seconds, result = timed(graph, path, {"messages": []})
    assert len(result["messages"]) == size
    return seconds


def talk_in_messages(size, path):
    """The same, with the message objects that its model integrations return."""
    return talk(size, path, AIMessage)


if __name__ == "__main__":
    report({case.__name__: case for case in (chain, fan_out, talk, talk_in_messages)})
