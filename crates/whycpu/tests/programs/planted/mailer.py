"""A service with workers of every idle sort. Its argument plants a problem. It prints its relay's port."""

import queue
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

PROBLEM = sys.argv[-1]
outbox = threading.Lock()
templates, contacts = threading.RLock(), threading.RLock()
both = threading.Barrier(2)
relay = socket.create_server(("127.0.0.1", 0))


def enqueue() -> None:
    with outbox:
        if PROBLEM == "lock":
            time.sleep(0.3)


def render() -> None:
    with templates:
        both.wait()
        with contacts:
            pass


def update_contact() -> None:
    with contacts:
        both.wait()
        with templates:
            pass


def deliver() -> None:
    with socket.create_connection(relay.getsockname(), timeout=3600) as connection:
        while True:
            connection.sendall(b"HELO")
            connection.recv(16)
            time.sleep(0.1)


def convert() -> None:
    if PROBLEM == "child":
        subprocess.run(["setpriv", "--pdeathsig", "KILL", "sleep", "1000"], capture_output=True, check=False)


def answer() -> None:
    connection, _ = relay.accept()
    while connection.recv(16):
        if PROBLEM != "socket":
            connection.sendall(b"250")


def send() -> None:
    while True:
        enqueue()
        time.sleep(0.005)


def take_simple_job() -> None:
    queue.SimpleQueue().get()


def take_job() -> None:
    queue.Queue().get()


pool = ThreadPoolExecutor(2)
pool.submit(int).result()
routines = [send] * 4 + [deliver, answer, convert, take_job, take_simple_job, take_simple_job, threading.Event().wait]
threads = [threading.Thread(target=it) for it in routines + [render, update_contact] * (PROBLEM == "deadlock")]
for thread in threads:
    thread.start()
print(relay.getsockname()[1], flush=True)
threads[0].join()
