"""A webhook that keeps each message in SQLite, and has a thread send it. Its arguments are its key and its pauses."""

import os
import sqlite3
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

HEADERS = {"Idempotency-Key": sys.argv[1]} if sys.argv[1] else {}
PAUSES = [float(pause) for pause in sys.argv[2:]]


def sql(text: str, *values: object) -> list[Any]:
    return sqlite3.connect(f"{os.environ['RETRIAL_DIR']}/db", isolation_level=None).execute(text, values).fetchall()


def post(path: str, headers: dict[str, str]) -> bool:
    try:
        urllib.request.urlopen(urllib.request.Request(os.environ["API"] + path, b"order-1", headers)).close()
    except OSError:
        return False
    return True


def relay() -> None:
    while True:
        time.sleep(1)
        if os.environ.get("BEATS"):
            post("/alive", {})
        for (tries,) in sql("SELECT tries FROM outbox WHERE due <= ?", time.time()):
            is_over = post("/charges", HEADERS) or tries == len(PAUSES)
            sql("UPDATE outbox SET tries = tries + 1, due = ?", None if is_over else time.time() + PAUSES[tries])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        sql("INSERT OR IGNORE INTO outbox VALUES (1, 0, 0)")
        self.send_response(202)
        self.end_headers()


sql("CREATE TABLE IF NOT EXISTS outbox (id PRIMARY KEY, tries, due)")
threading.Thread(target=relay, daemon=True).start()
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
