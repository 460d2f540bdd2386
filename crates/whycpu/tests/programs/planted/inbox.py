"""Usage: inbox.py PART [healthy]. Runs one part of a service for ever, with a planted problem unless it is healthy."""

import json
import selectors
import socket
import sys
import threading

HEALTHY = len(sys.argv) > 2
OURS, THEIRS = socket.socketpair()


def send_message() -> None:
    THEIRS.send(json.dumps(list(range(50))).encode())


def read_clients() -> None:
    """Never notices that its client has gone."""
    selector = selectors.DefaultSelector()
    selector.register(OURS, selectors.EVENT_READ)
    if not HEALTHY:
        THEIRS.close()
    while True:
        if HEALTHY:
            send_message()
        for _ in selector.select():
            OURS.recv(4096)


def drain_socket() -> None:
    """Asks for a message without waiting for one."""
    OURS.setblocking(False)
    while True:
        if HEALTHY:
            send_message()
        try:
            OURS.recv(4096)
        except BlockingIOError:
            continue


def await_shutdown() -> None:
    """Asks whether an event is set without waiting for it."""
    stop = threading.Event()
    while not stop.is_set():
        if HEALTHY:
            json.loads(json.dumps(list(range(50))))


part = {"selector": read_clients, "recv": drain_socket, "event": await_shutdown}[sys.argv[1]]
thread = threading.Thread(target=part, name="inbox-reader-for-all-tenants")
thread.start()
print("ready", flush=True)
thread.join()
