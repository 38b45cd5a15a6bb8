"""An agent of the OpenAI Agents SDK that refunds the order on its input. Its argument says what the key is made of."""

import asyncio
import hashlib
import os
import sys

import requests
from agents import Agent, Runner, function_tool
from agents.tool_context import ToolContext


# By default the SDK hands a tool's error to the model, which may then claim success. Here it fails the job.
@function_tool(failure_error_function=None)
def refund(call: ToolContext[None], order: str, reason: str) -> str:
    """Refunds an order."""
    keys = {
        "call_id": call.tool_call_id,  # Wrong: each answer of a model has new ids.
        "wording": hashlib.sha256(call.tool_arguments.encode()).hexdigest(),  # Wrong: a model rewords.
        "order": f"refund-{order}",
    }
    headers = {"Idempotency-Key": keys[sys.argv[1]]}
    response = requests.post(f"{os.environ['SHOP_URL']}/refunds", json={"order": order, "reason": reason}, headers=headers)
    response.raise_for_status()
    return response.text


async def main() -> None:
    run = Runner.run_streamed(Agent(name="support", tools=[refund]), sys.stdin.read())
    async for _ in run.stream_events():
        pass
    print(run.final_output)


asyncio.run(main())
