"""A LangGraph agent that refunds the order on its input, and resumes from its checkpoint after a crash.

Its argument says what the key is made of.
"""

import hashlib
import json
import operator
import os
import sys
import urllib.request
import uuid
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from openai import OpenAI

Message = dict[str, Any]
REFUND_TOOL: Message = {
    "type": "function",
    "function": {
        "name": "refund",
        "parameters": {"type": "object", "properties": {"order": {"type": "string"}, "reason": {"type": "string"}}},
    },
}


class State(TypedDict):
    messages: Annotated[list[Message], operator.add]


def ask_model(state: State) -> State:
    completion = OpenAI().chat.completions.create(model="scripted", messages=state["messages"], tools=[REFUND_TOOL])
    return {"messages": [completion.choices[0].message.model_dump(exclude_none=True)]}


def refund(state: State) -> State:
    call = state["messages"][-1]["tool_calls"][0]
    arguments = call["function"]["arguments"].encode()
    keys = {
        "uuid": str(uuid.uuid4()),  # Wrong: a node that is resumed runs from its start.
        "call_id": call["id"],  # Wrong: each answer of a model has new ids.
        "wording": hashlib.sha256(arguments).hexdigest(),  # Wrong: a model rewords.
        "order": f"refund-{json.loads(arguments)['order']}",
    }
    headers = {"Content-Type": "application/json", "Idempotency-Key": keys[sys.argv[1]]}
    request = urllib.request.Request(f"{os.environ['SHOP_URL']}/refunds", arguments, headers)
    with urllib.request.urlopen(request) as response:
        return {"messages": [{"role": "tool", "tool_call_id": call["id"], "content": response.read().decode()}]}


def main() -> None:
    graph = StateGraph(State).add_node(ask_model).add_node(refund)
    graph.add_edge(START, "ask_model").add_edge("refund", "ask_model")
    graph.add_conditional_edges("ask_model", lambda state: "refund" if state["messages"][-1].get("tool_calls") else END)

    order = sys.stdin.read().strip()
    config = {"configurable": {"thread_id": order}}
    with SqliteSaver.from_conn_string(os.environ["CHECKPOINTS"]) as checkpointer:
        agent = graph.compile(checkpointer)
        is_resumed = bool(agent.get_state(config).values)
        agent.invoke(None if is_resumed else {"messages": [{"role": "user", "content": order}]}, config, durability="sync")


if __name__ == "__main__":
    main()
