"""A tool loop on the Anthropic SDK that refunds the order on its input. Its argument says what the key is made of."""

import hashlib
import os
import sys

import requests
from anthropic import Anthropic
from anthropic.types import MessageParam, ToolParam, ToolUseBlock

REFUND: ToolParam = {
    "name": "refund",
    "input_schema": {"type": "object", "properties": {"order": {"type": "string"}, "reason": {"type": "string"}}},
}


def refund(call: ToolUseBlock) -> str:
    order = call.input["order"]
    keys = {
        "call_id": call.id,  # Wrong: each answer of a model has new ids.
        "wording": hashlib.sha256(repr(call.input).encode()).hexdigest(),  # Wrong: a model rewords.
        "order": f"refund-{order}",
    }
    headers = {"Idempotency-Key": keys[sys.argv[1]]}
    response = requests.post(f"{os.environ['SHOP_URL']}/refunds", json=call.input, headers=headers)
    response.raise_for_status()
    return response.text


def main() -> None:
    client = Anthropic()
    messages: list[MessageParam] = [{"role": "user", "content": sys.stdin.read()}]
    while True:
        with client.messages.stream(model="scripted", max_tokens=1024, messages=messages, tools=[REFUND]) as stream:
            answer = stream.get_final_message()
        calls = [block for block in answer.content if block.type == "tool_use"]
        if not calls:
            return
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": refund(call)} for call in calls]
        messages += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]


main()
