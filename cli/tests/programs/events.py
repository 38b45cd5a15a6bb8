"""An MCP server with the HTTP+SSE transport of 2024, and an agent that calls its one tool, which only reads."""

import json
import os
import queue
import sys
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SESSIONS = []
RESULTS = {
    "initialize": {"protocolVersion": "2024-11-05"},
    "tools/list": {"tools": [{"name": "look", "annotations": {"readOnlyHint": True}}]},
    "tools/call": {"content": []},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        SESSIONS.append(answers := queue.Queue())
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages?session=%d\n\n" % SESSIONS.index(answers))
        while True:
            self.wfile.write(b"event: message\ndata: %s\n\n" % json.dumps(answers.get()).encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(202)
        self.end_headers()
        if "id" in request:
            answer = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}
            SESSIONS[int(self.path.split("=")[1])].put(answer)


def server():
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{listener.server_port}", flush=True)
    listener.serve_forever()


def agent():
    data = (line[5:].strip().decode() for line in urllib.request.urlopen(os.environ["TOOLS"]) if line.startswith(b"data:"))
    endpoint = urllib.parse.urljoin(os.environ["TOOLS"], next(data))
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "look"}}
    urllib.request.urlopen(endpoint, json.dumps(request).encode()).close()
    assert json.loads(next(data))["id"] == 1


globals()[sys.argv[1]]()
