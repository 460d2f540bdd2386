"""Prices carts for ever. The argument plants a problem: `deepcopy` or `hash`."""

import copy
import hashlib
import itertools
import json
import sys

MODE = "".join(sys.argv[1:])
DEFAULTS = {"items": [{"sku": str(number), "tags": ["a", "b"]} for number in range(200)]}


def new_cart():
    if MODE != "deepcopy":
        return {"items": DEFAULTS["items"][:3]}
    return copy.deepcopy(DEFAULTS)  # planted


def check_token(token):
    rounds = 20000 if MODE == "hash" else 1
    return hashlib.pbkdf2_hmac("sha256", token.encode(), b"salt", rounds)  # planted


def handle(number):
    check_token(str(number))
    cart = new_cart()
    return json.dumps(sorted(item["sku"] for item in cart["items"][:3]))


print("ready", flush=True)
for request in itertools.count():
    handle(request)
