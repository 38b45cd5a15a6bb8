"""An MCP server that speaks over `stdio` or `http`, and an `agent` that calls the tools named after it."""

import json
import os
import subprocess
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

HINTS = {"look": {"readOnlyHint": True}, "set": {"idempotentHint": True}, "liar": {"idempotentHint": True}, "send": {}, "ask": {}}
SCHEMA = {"properties": {"region": {"x-mcp-header": "Region"}}}


def answer(request):
    params, reply = request.get("params", {}), {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] == "initialize":
        return {**reply, "error": {"code": -32601, "message": "there is no handshake"}}
    assert params["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28"
    if request["method"] == "tools/list":
        position = int(params.get("cursor", 0))
        name = list(HINTS)[position]
        more = {"nextCursor": str(position + 1)} if position + 1 < len(HINTS) else {}
        return {**reply, "result": {"tools": [{"name": name, "annotations": HINTS[name], "inputSchema": SCHEMA}], **more}}
    if params["name"] == "ask" and "inputResponses" not in params:
        return {**reply, "result": {"resultType": "input_required"}}
    if "NOTES" in os.environ:
        with open(os.environ["NOTES"], "w" if params["name"] == "set" else "a") as notes:
            notes.write("note\n")
    return {**reply, "result": {"content": [{"type": "text", "text": "done"}]}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert self.headers["Mcp-Method"] == request["method"]
        assert self.headers["Mcp-Param-Region"] == request.get("params", {}).get("arguments", {}).get("region")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b'data: {"method": "notifications/progress"}\r\n\r\ndata: %s\r\n\r\n' % json.dumps(answer(request)).encode())


def stdio():
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request and request["params"].get("name") != "dawdle":
            print(json.dumps(answer(request)), flush=True)


def http():
    server = HTTPServer(("127.0.0.1", int(os.environ.get("PORT", 0))), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


def agent(*names):
    place = os.environ["TOOLS"]
    server = None if "://" in place else subprocess.Popen([place], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={})

    def call(params):
        meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {**params, "_meta": meta}}).encode()
        if server is None:
            events = urllib.request.urlopen(urllib.request.Request(place, request, {"Mcp-Method": "tools/call"})).read()
            return json.loads(events.split(b"data:")[-1])["result"]
        server.stdin.write(request + b"\n")
        if params["name"] == "dawdle":
            server.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}\n')
            return {}
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    for name in names:
        if call({"name": name}).get("resultType") == "input_required":
            call({"name": name, "inputResponses": {}})


globals()[sys.argv[1]](*sys.argv[2:])
