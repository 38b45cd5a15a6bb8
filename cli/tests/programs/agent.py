"""An agent whose refund has a key from what its argument names."""

import json
import os
import sys
import urllib.request


def post(url, body, headers={}):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json", **headers})
    return json.load(urllib.request.urlopen(request))


messages = [{"role": "user", "content": sys.stdin.read()}]
while True:
    said = post(os.environ["MODEL"] + "/chat/completions", {"model": "m", "messages": messages})["choices"][0]["message"]
    if not said.get("tool_calls"):
        break
    messages.append(said)
    for call in said["tool_calls"]:
        arguments = json.loads(call["function"]["arguments"])
        key = {"id": call["id"], **arguments}[sys.argv[1]]
        reply = post(os.environ["API"] + "/refunds", arguments, {"Idempotency-Key": key})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(reply)})
