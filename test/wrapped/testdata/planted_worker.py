"""Imports the modules that the arguments name, and runs each order of planted.py in a forked child.

Each child has a CUDA context of its own, and calls run in the module that its order names.
An order and its answer are each a line of JSON. The first line of the output says that the imports are done.
"""

from __future__ import annotations

import gc
import importlib
import json
import multiprocessing
import os
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

CASE_LIMIT_SECONDS = 30


def run(order: dict[str, Any], answers: Connection) -> None:
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    try:
        answers.send(sys.modules[order["module"]].run(order))
    except Exception as error:
        answers.send({"error": repr(error)[:300]})
        raise


def run_in_child(order: dict[str, Any]) -> dict[str, Any]:
    fork = multiprocessing.get_context("fork")
    receiver, sender = fork.Pipe(duplex=False)
    child = fork.Process(target=run, args=(order, sender))
    start = time.monotonic()
    child.start()
    child.join(CASE_LIMIT_SECONDS)
    child.kill()
    child.join()
    answer = receiver.recv() if receiver.poll() else {"error": "the program gave no answer"}
    return {**answer, "pid": child.pid, "exit_code": child.exitcode, "seconds": round(time.monotonic() - start, 2)}


def main() -> None:
    for module in sys.argv[1:]:
        importlib.import_module(module)
    # Without this, a full collection would walk through all of PyTorch's objects, and be a fault that nobody planted.
    gc.freeze()
    print("{}", flush=True)
    for line in sys.stdin:
        print(json.dumps(run_in_child(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
