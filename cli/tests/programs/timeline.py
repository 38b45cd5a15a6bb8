"""Waits in many ways at once, and writes to the file `answer` in which order the waits end. Its argument is the unit of time."""

import asyncio
import ctypes
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable

UNIT = float(sys.argv[1])
REDIS = urllib.parse.urlparse(os.environ["REDIS"])
has_reply = threading.Event()


def note(event: str) -> None:
    with open("answer", "a") as file:
        print(event, file=file)


def ask_redis(command: str) -> str:
    with socket.create_connection((REDIS.hostname, REDIS.port)) as connection:
        connection.sendall(f"{command}\r\n".encode())
        return connection.recv(100).decode().split()[-1]


def stall() -> None:
    urllib.request.urlopen(f"{os.environ['API']}/charges", b"order-1").close()
    has_reply.set()
    note("8 reply")


def beat() -> None:
    while not has_reply.wait(3 * UNIT):
        note("3,6 beat")


def pop() -> None:
    note(f"1 pop {ask_redis(f'BLPOP jobs {UNIT}')}")
    note(f"5 pop {ask_redis('BLPOP jobs 0')}")


def push() -> None:
    asyncio.run(asyncio.sleep(5 * UNIT))
    ask_redis("RPUSH jobs job")


def grandchild() -> None:
    subprocess.run(["sh", "-c", f"setsid sh -c 'sleep {4 * UNIT}; echo 4 grandchild >> answer' &"], check=True)


def kill() -> None:
    child = subprocess.Popen(["sleep", str(100 * UNIT)])
    child.send_signal(signal.SIGSTOP)
    select.select([], [], [], 7 * UNIT)
    child.send_signal(signal.SIGCONT)
    child.terminate()
    note(f"7 ended by {-child.wait()}")


def receive() -> None:
    ours, _theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", int(10 * UNIT), 0))
    try:
        ours.recv(1)
    except BlockingIOError:
        note("10 nothing received")


def timer_file() -> None:
    library = ctypes.CDLL(None)
    timer = library.timerfd_create(time.CLOCK_MONOTONIC, 0)
    library.timerfd_settime(timer, 0, struct.pack("4l", 0, 0, int(11 * UNIT), 0), None)
    os.read(timer, 8)
    note("11 timer")


def main() -> None:
    started = time.time(), time.monotonic()
    waits: list[Callable[[], None]] = [stall, beat, pop, push, grandchild, kill, receive, timer_file]
    threads = [threading.Thread(target=wait) for wait in waits]
    signal.signal(signal.SIGALRM, lambda *_: note("2 alarm"))
    signal.setitimer(signal.ITIMER_REAL, 2 * UNIT)
    for thread in threads:
        thread.start()
    time.sleep(9 * UNIT)
    note("9 slept through the alarm")
    for thread in threads:
        thread.join()
    note(f"took {[int((now - then) / UNIT) for now, then in zip((time.time(), time.monotonic()), started)]}")


main()
