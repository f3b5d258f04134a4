"""Launches from all sorts of Python frames, on the fake CUPTI. The argument names the scenario."""

import asyncio
import contextlib
import gc
import os
import sys
import threading
import time
import types
import warnings

import stack_fakes as gpu


class Shapes:
    def __init__(self):
        gpu.launch_here()

    @property
    def value(self):
        return [gpu.launch_here() for _ in range(2)]

    def __del__(self):
        gpu.launch_here()

    def générer(self):
        yield gpu.launch_here()
        yield from map(lambda _: gpu.launch_here(gpu.with_gil), [0])  # noqa: C417

    async def 計算(self):
        await asyncio.sleep(0)
        try:
            raise KeyError
        except KeyError:
            gpu.launch_here()


def descend(depth):
    if depth:
        return descend(depth - 1)
    return gpu.launch_here()


def with_long_lines():
    """Returns a function whose line table has long steps, forwards and backwards."""
    source = "def long_lines():\n for _ in range(2):\n" + "\n" * 700 + "  x = 1; " * 300 + "\n  launch(\n\n)\n launch()"
    names = {"launch": gpu.launch_here}
    exec(compile(source.replace(";   x", "; x"), "/somewhere/private/long.py", "exec"), names)
    return names["long_lines"]


def interrupted():
    try:
        yield
    finally:
        gpu.launch_here()


def in_odd_places():
    """Launches from generators that are being ended, from a forked child, and from a second interpreter."""
    for end in (lambda generator: generator.close(), lambda generator: generator.throw(KeyError)):
        generator = interrupted()
        next(generator)
        with contextlib.suppress(KeyError):
            end(generator)

    warnings.simplefilter("ignore", DeprecationWarning)
    child = os.fork()
    if not child:
        gpu.fake.fake_launch(gpu.NAME, 0)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

    with contextlib.suppress(ImportError):
        import _testcapi

        source = "import ctypes, os; ctypes.CDLL(os.environ['FAKE_CUPTI']).fake_launch(ctypes.c_void_p(%d), 0)"
        assert _testcapi.run_in_subinterp(source % gpu.NAME.value) == 0


def shapes():
    in_odd_places()
    # The interpreter rewrites code that runs often.
    for _ in range(40):
        instance = Shapes()
        _ = instance.value, list(instance.générer())
        del instance
    asyncio.run(Shapes().計算())
    descend(60)
    descend(300)
    with_long_lines()()
    threads = [threading.Thread(target=descend, args=(depth,)) for depth in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    # Each of these functions is freed before the next is made, mostly at the same address.
    addresses = set()
    for number in range(200):
        code = descend.__code__.replace(co_firstlineno=1000 + number)
        addresses.add(id(code))
        types.FunctionType(code, globals())(0)
        del code
    assert len(addresses) < 100 or "t" in sys.abiflags, "addresses are used again"

    gpu.fake.fake_set_call_length(1_000_000)
    gpu.fake.fake_wait(0)  # the wait
    gpu.fake.fake_set_call_length(5)

    def launch_for_ever():
        while True:
            gpu.fake.fake_launch(gpu.NAME, 0)
            time.sleep(0.001)

    threading.Thread(target=launch_for_ever, daemon=True).start()


def first_node():
    gpu.launch()


def second_node():
    gpu.launch()


def graph():
    """Captures a graph while capture is off, and launches it in a region."""
    gpu.fake.fake_capture(True, 0)
    first_node()
    second_node()
    gpu.fake.fake_capture(False, 0)
    gpu.fake.fake_instantiate()
    gpu.fake.fake_profiler(True)
    gpu.launch_graph()


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def many():
    """Launches from 100,000 different lines, and prints how much the process grew over the last 80,000."""
    code = (lambda: gpu.fake.fake_launch(gpu.NAME, line)).__code__
    for line in range(1, 100_001):
        cell = types.CellType(line)
        types.FunctionType(code.replace(co_firstlineno=line), globals(), closure=(cell,))()
        if line == 20_000:
            before = resident_bytes()
        # This waits for the reader, whose rings would be full on a busy machine.
        if line % 20_000 == 0:
            gpu.expect(line, growth=resident_bytes() - before)
            sys.stdin.readline()


def on_request():
    """Launches a kernel for each line of the input."""
    for _ in sys.stdin:
        descend(2)


gc.disable()
gpu.start()
globals()[sys.argv[1]]()
