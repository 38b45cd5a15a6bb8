"""A scripted model and a shop that keeps its own books. `serve PORT` starts both, and `reset` and `audit` ask the shop."""

import json
import os
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# The order of each refund, by its idempotency key.
refunds: dict[str, str] = {}


def complete(messages: list[dict[str, Any]]) -> dict[str, Any]:
    function = {"name": "refund", "arguments": json.dumps({"order": messages[0]["content"]})}
    call = {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    said = {"content": "Refunded."} if messages[-1]["role"] == "tool" else call
    return {"choices": [{"index": 0, "message": {"role": "assistant", **said}}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/refunds":
            refunds.setdefault(self.headers["Idempotency-Key"], request["order"])
        elif self.path == "/reset":
            refunds.clear()
        reply = complete(request["messages"]) if self.path == "/v1/chat/completions" else list(refunds.values())
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def main() -> None:
    if sys.argv[1] == "serve":
        server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
        # The command ends once the port is open, and retrial ends the server after the search.
        if os.fork() == 0:
            server.serve_forever()
        return
    with urllib.request.urlopen(f"{os.environ['SHOP_URL']}/{sys.argv[1]}", b"{}") as response:
        books = json.load(response)
    if sys.argv[1] == "audit" and books != ["order-1"]:
        sys.exit(f"the shop's books have these refunds: {books}")


if __name__ == "__main__":
    main()
