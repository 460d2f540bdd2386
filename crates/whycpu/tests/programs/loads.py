"""Busy Python whose call paths are known.

Usage: loads.py MODE [SECONDS]. It prints "ready", and ends after that much CPU time in user mode.
"""

import functools
import gc
import importlib
import os
import signal
import sys
import threading
import time
import zlib
from typing import Any

TEXT = bytes(50_000)


def heavy() -> int:
    total = 0
    for number in range(900):
        total += number * number % 7  # the hot line
    return total


def light() -> int:
    total = 0
    for number in range(300):
        total += number * number % 7
    return total


def pack() -> int:
    return zlib.crc32(TEXT)


def größe(item: int) -> int:
    return sum(step for step in range(20)) + item


class Server:
    def parse(self) -> int:
        return heavy()

    def render(self, depth: int) -> int:
        return light() + pack() + depth

    def rank(self) -> list[int]:
        return sorted(range(20), key=größe)


def paths() -> None:
    """Each call lasts microseconds, far less than it takes to read a sample."""
    server = Server()
    while True:
        server.parse()
        server.render(1)
        server.rank()


def count(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        heavy()


def twice() -> None:
    """Of the two calls of each function, the first takes three times as long. It ends by itself."""
    count(0.9)  # the long call of count
    count(0.3)  # the short call of count
    long, short = TEXT * 3, TEXT
    end = time.process_time() + 0.5
    while time.process_time() < end:
        for _ in range(20):
            zlib.adler32(long)  # the long call of zlib
            zlib.adler32(short)  # the short call of zlib


def descend(depth: int) -> None:
    if depth:
        functools.partial(descend, depth - 1)()
    while True:
        heavy()


def deep() -> None:
    descend(200)


def crunch() -> None:
    while True:
        heavy()


def doze() -> None:
    time.sleep(1000)


def await_order() -> None:
    threading.Event().wait()


def threads() -> None:
    for target in (doze, crunch, await_order):
        threading.Thread(target=target).start()
    while True:
        time.sleep(0.1)


def hog() -> None:
    """Holds the GIL and uses no CPU."""
    importlib.import_module("ctypes").PyDLL(None).sleep(1000)


def garbage() -> None:
    live = [[number] for number in range(200_000)]
    while live:
        gc.collect()


def compiler() -> None:
    """Each code object takes the memory of the one before it."""
    while True:
        for name, callee in (("odd", "heavy"), ("even", "light")):
            scope = {"heavy": heavy, "light": light}
            exec(f"def {name}():\n for _ in range(9): {callee}()", scope)  # noqa: S102
            scope.pop(name)()


def digest(hashlib: Any) -> None:
    for name in ("md5", "sha1", "sha256", "sha512", "sha3_256"):
        hashlib.new(name, TEXT)


def hashes() -> None:
    hashlib = importlib.import_module("hashlib")
    while True:
        digest(hashlib)


def greenlets() -> None:
    """Two greenlets share a leaf, and the first calls it three times as often."""
    gevent = importlib.import_module("gevent")

    def often() -> None:
        while True:
            for _ in range(12):
                heavy()
            gevent.sleep(0)

    def seldom() -> None:
        while True:
            for _ in range(4):
                heavy()
            gevent.sleep(0)

    gevent.joinall([gevent.spawn(often), gevent.spawn(seldom)])


def get_lost(library: Any, steps: int) -> None:
    library.spin_without_trace(steps)


def cut() -> None:
    """Stays in one call that no unwinder can leave."""
    get_lost(importlib.import_module("ctypes").CDLL("./trackless"), -1)


def cut_briefly() -> None:
    library = importlib.import_module("ctypes").CDLL("./trackless")
    while True:
        get_lost(library, 200_000)
        heavy()


def compiled() -> None:
    sys.path.insert(0, ".")
    cart = importlib.import_module("shop").Cart()
    while True:
        cart.total(100_000)


if len(sys.argv) > 2:
    signal.signal(signal.SIGVTALRM, lambda *_: os._exit(0))
    signal.setitimer(signal.ITIMER_VIRTUAL, float(sys.argv[2]))
print("ready", flush=True)
globals()[sys.argv[1]]()
