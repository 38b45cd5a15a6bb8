"""A payment provider that keeps its own books. `serve PORT` starts it, and `audit` checks that it has charged once."""

import json
import os
import sys
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The order of each charge, by its idempotency key.
charges: dict[str, str] = {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"]
        charges.setdefault(self.headers["Idempotency-Key"] or str(uuid.uuid4()), order)
        self.reply({"charged": order})

    def do_GET(self) -> None:
        self.reply(list(charges.values()))

    def reply(self, body: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def main() -> None:
    if sys.argv[1] == "serve":
        server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
        # The command ends once the port is open, and retrial ends the server with the scenario.
        if os.fork() == 0:
            server.serve_forever(poll_interval=3600)
        return
    with urllib.request.urlopen(f"{os.environ['PAY_URL']}/charges") as response:
        books = json.load(response)
    if books != ["order-1"]:
        sys.exit(f"the provider's books have these charges: {books}")


if __name__ == "__main__":
    main()
