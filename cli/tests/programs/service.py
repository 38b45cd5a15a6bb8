"""A service that makes one charge for each request, in the way that its argument names."""

import http.client
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODE = sys.argv[1]
seen = set()


def charge(headers):
    connection = http.client.HTTPConnection(os.environ["API"].removeprefix("http://"))
    connection.request("POST", "/charges", "{}", headers)
    assert connection.getresponse().status == 200


def charge_later():
    while True:
        time.sleep(0.2)
        try:
            return charge({"Idempotency-Key": "k"} if MODE == "later_with_key" else {})
        except OSError:
            pass


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if MODE.startswith("later"):
            threading.Thread(target=charge_later).start()
        elif MODE == "forgets_once":
            if body not in seen:
                charge({})
            elif not os.path.exists("forgotten"):
                open("forgotten", "w").close()
                charge({})
            seen.add(body)
        elif MODE != "memory" or body not in seen:
            charge({} if MODE == "memory" else {"Idempotency-Key": "k"})
            seen.add(body)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
