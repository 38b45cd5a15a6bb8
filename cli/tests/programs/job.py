"""A job that charges for an order, in the way that its argument names."""

import http.client
import json
import os
import signal
import sys

MODE, ORDER = sys.argv[1], sys.stdin.read()
DONE = os.path.join(os.environ["RETRIAL_DIR"], "done")


def send(method, path, headers={}):
    connection = http.client.HTTPConnection(os.environ["API"].removeprefix("http://"))
    connection.request(method, path, json.dumps({"order": ORDER}) if method == "POST" else None, headers)
    response = connection.getresponse()
    assert response.status == 200
    return response.read()


if MODE == "key":
    assert json.loads(send("POST", "/charges", {"Idempotency-Key": ORDER})) == {"id": "ch_1"}
elif MODE == "check" and not os.path.exists(DONE):
    try:
        send("POST", "/charges")
    finally:
        open(DONE, "w").close()
elif MODE == "graceful":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    send("GET", "/prices")
    send("POST", "/charges", {"Idempotency-Key": ORDER})
