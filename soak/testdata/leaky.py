"""Leaks one kind of thing, by the clock so that load does not bend the line, until standard input ends.

Usage: leaky.py KIND FOLDER
"""

import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path


def write_log() -> None:
    with Path(sys.argv[2], "server.log").open("a") as log:
        log.write("x" * 20_000)


KINDS: dict[str, Callable[[], object]] = {
    "none": lambda: len(b"x" * 1_000_000),
    "heap": lambda: b"x" * 1_000_000,
    "thread": lambda: threading.Thread(target=threading.Event().wait, daemon=True).start(),
    "socket": lambda: socket.socket(socket.AF_UNIX),
    "log": write_log,
    "child": lambda: subprocess.Popen(["cat"]),
}

kept: list[object] = []
each_second = 15 if sys.argv[1] == "child" else 30  # every child makes a sample slower
print("ready", flush=True)
began = time.monotonic()
while not select.select([sys.stdin], [], [], 0.01)[0]:
    while len(kept) < each_second * (time.monotonic() - began):
        kept.append(KINDS[sys.argv[1]]())
