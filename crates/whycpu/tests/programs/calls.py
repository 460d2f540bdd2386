"""Calls in all the ways that the interpreter has, for exact counts.

The argument is how much to do. `profile` prints cProfile's counts for 10. `twins` starts two processes with the same
heap, which each do 1 after SIGUSR1.
"""

import os
import signal
import sys
import types


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def numbers(count):
    yield from range(count)


def doubled(count):
    for number in numbers(count):
        yield 2 * number


def delegates(count):
    yield from doubled(count)


def unfinished():
    try:
        yield
    finally:
        pass


def fails(depth):
    if depth == 0:
        raise ValueError
    fails(depth - 1)


def catches(depth):
    try:
        fails(depth)
    except ValueError:
        pass


def by_size(number):
    return -number


def descends(depth):
    return descends(depth - 1) + 1 if depth else 0


class Point:
    def __init__(self, x):
        self.x = x

    def __add__(self, other):
        return Point(self.x + other.x)

    def __getitem__(self, index):
        return index

    @property
    def size(self):
        return self.x


@types.coroutine
def pause():
    yield


async def fetch(number):
    await pause()
    return number


async def serve(count):
    return sum([await fetch(number) for number in range(count)])


def generated(count):
    """Each code object is freed before the next is made, which then takes its address."""
    for number in range(count):
        scope = {}
        exec(compile(f"def made{number}(): pass", "made.py", "exec"), scope)  # noqa: S102
        for _ in range(number + 1):
            scope[f"made{number}"]()
        scope.clear()


def run(scale):
    fib(5 + scale)
    sum(delegates(scale))
    next(unfinished())
    sum(number > 2 for number in numbers(10))
    sorted(range(scale), key=by_size)
    point = Point(0)
    for number in range(4 * scale):
        point = point + Point(point[number] + point.size % 2)
        catches(number % 4)
    descends(15 * scale * scale)
    generated(scale // 2)
    coroutine = serve(scale)
    try:
        while True:
            coroutine.send(None)
    except StopIteration:
        pass


sys.setrecursionlimit(10_000)
if sys.argv[1] == "profile":
    import cProfile

    with cProfile.Profile() as profile:
        run(10)
    for entry in profile.getstats():
        if getattr(entry.code, "co_filename", None) in (__file__, "made.py"):
            print(entry.code.co_name, entry.callcount)
elif sys.argv[1] == "twins":
    signal.signal(signal.SIGUSR1, lambda *_: None)
    if os.fork() and os.fork():
        os.wait()
        os.wait()
    else:
        signal.pause()
        run(1)
        os._exit(0)
else:
    run(int(sys.argv[1]))
