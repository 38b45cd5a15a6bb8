"""`serve` is an upstream, and `send` a client that fails unless all that it sends and gets arrives unharmed."""

import gzip
import hashlib
import http.client
import os
import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BINARY = bytes(range(256)) * 100
released = threading.Semaphore(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        pieces = []
        while self.headers["Transfer-Encoding"] and pieces[-1:] != [b""]:
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)

    def reply(self, status, headers, *pieces):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            if piece is None:
                released.acquire()
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def do_POST(self):
        body = self.body()
        if self.path == "/events":
            self.reply(200, {"Content-Type": "text/event-stream"}, b"data: 1\n\n", None, b"data: 2\n\n")
        else:
            echoed = f"{self.path} {self.headers['Authorization'] is not None} {hashlib.sha256(body).hexdigest()}"
            self.reply(200, {}, echoed.replace("hunter2", "").encode())

    def do_GET(self):
        if self.path == "/release":
            released.release()
        if self.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.read(4))
        elif self.path == "/moved":
            self.reply(302, {"Location": f"{self.server.scheme}://{self.headers['Host']}/new"})
        else:
            self.reply(200, {"Content-Encoding": "gzip"}, gzip.compress(BINARY, mtime=0))

    def log_message(self, *_):
        pass


def serve(certificate=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.scheme = "https" if certificate else "http"
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(f"{server.scheme}://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


def send():
    place = os.environ["API"].removeprefix("http://")
    kept, other = http.client.HTTPConnection(place), http.client.HTTPConnection(place)

    def post(path, body, headers={}, chunked=False):
        kept.request("POST", path, iter([body[:3], body[3:]]) if chunked else body, {"Authorization": "hunter2", **headers})
        expected = f"{path} True {hashlib.sha256(body).hexdigest()}".replace("hunter2", "")
        assert kept.getresponse().read().decode() == expected, path

    post("/form?api_key=hunter2", b"order=a+b&password=hunter2", {"Content-Type": "application/x-www-form-urlencoded"})
    first = kept.sock
    post("/chunked", b'{"order": 1}', chunked=True)
    post("/compressed", gzip.compress(b'{"order": 2}', mtime=0), {"Content-Encoding": "gzip", "Expect": "100-continue"})
    post("/binary", BINARY)
    post("/large", b"x" * (17 << 20))
    kept.request("GET", "/download")
    assert kept.getresponse().read() == gzip.compress(BINARY, mtime=0)
    kept.request("GET", "/moved")
    response = kept.getresponse()
    assert (response.read(), response.headers["Location"]) == (b"", f"http://{place}/new")
    # The second event comes only after the first has arrived.
    kept.request("POST", "/events", b"")
    events = kept.getresponse()
    assert events.readline() == b"data: 1\n"
    other.request("GET", "/release")
    other.getresponse().read()
    assert events.read() == b"\ndata: 2\n\n" and kept.sock is first

    with socket.create_connection(first.getpeername()) as raw, raw.makefile("rb") as lines:
        raw.sendall(b"GET /socket HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
        while lines.readline() != b"\r\n":
            pass
        raw.sendall(b"ping")
        assert lines.read(4) == b"ping"


globals()[sys.argv[1]](*sys.argv[2:])
