"""Single items on their way through queues. queue_servers.py has whole servers."""

import asyncio
import contextvars
import gc
import logging
import pickle
import queue
import socket
import sys
import threading
import weakref
from concurrent.futures import Future

from opentelemetry import context, trace
from opentelemetry.propagate import extract

import otelgpu
from gpu import launch, span, tracer
from otelgpu import _unfollowed

tracer()  # OpenTelemetry's SDK is imported before the first queue is used


def _put(jobs, item):
    """Puts an item under a new span, which it leaves open and returns."""

    def request():
        with span(end_on_exit=False) as own:
            jobs.put(item)
        return own

    return contextvars.Context().run(request)


def _put_nowait(jobs, item):
    with span(end_on_exit=False) as request:
        jobs.put_nowait(item)
    return request


def _on_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


def one_object_many_times():
    for jobs, order in (queue.Queue(), list), (queue.SimpleQueue(), list), (queue.LifoQueue(), reversed):
        for item in 7, [], object():
            requests = [_put(jobs, item) for _ in range(4)]
            worker = contextvars.Context()
            for request in order(requests):
                assert worker.run(jobs.get) is item
                worker.run(launch, request, inferred=True)


def pickling_is_as_without_the_hook():
    jobs = queue.Queue()
    with span(context=extract({"traceparent": f"00-{'1' * 32}-{'2' * 16}-00"})) as unsampled:
        jobs.put(7)
        assert b"otelgpu._" not in pickle.dumps(unsampled)
    for method in queue.SimpleQueue.put, queue.Queue.get:
        assert pickle.loads(pickle.dumps(method)) is method
    launch(None)


def a_new_queue_knows_nothing_of_a_freed_one():
    """Python gives the new queue the address of the freed one."""
    for _ in range(4):
        ignored = queue.SimpleQueue()
        _unfollowed.ignore_queue(ignored)
        _put(ignored, 7)
        del ignored
        jobs = queue.SimpleQueue()
        request = _put(jobs, 7)
        worker = contextvars.Context()
        worker.run(jobs.get)
        worker.run(launch, request, inferred=True)
        del jobs


def jobs_that_the_collector_has_freed_leave_no_trace():
    for count in 300, 3:
        jobs = queue.Queue()
        # A span that never ends is in a cycle with what the hook keeps of it.
        abandoned = [weakref.ref(_put(jobs, number)) for number in range(count)]
        del jobs
        gc.collect()
        assert not any(reference() for reference in abandoned)
    jobs = queue.Queue()
    request = _put(jobs, 7)
    worker = contextvars.Context()
    worker.run(jobs.get)
    worker.run(launch, request, inferred=True)


def arguments_of_a_put_reach_the_queue():
    jobs = queue.Queue(1)
    jobs.put(item=1)
    for arguments in {"block": False}, {"timeout": 0.001}:
        try:
            jobs.put(2, **arguments)
        except queue.Full:
            continue
        raise AssertionError("the queue is full")
    launch(None)


def items_that_are_refused_or_cleared():
    jobs = queue.Queue(2)
    _put(jobs, 7)
    jobs.queue.clear()
    first = _put(jobs, 7)
    second = _put(jobs, 7)
    try:
        with span():
            jobs.put_nowait(7)
    except queue.Full:
        pass
    for request in first, second:
        jobs.get()
        launch(request, inferred=True)


def items_are_not_kept_or_changed():
    class Item:
        pass

    gc.disable()
    jobs = queue.SimpleQueue()
    item = Item()
    item.reply = Future()
    references = weakref.ref(item), weakref.ref(item.reply), weakref.ref(jobs)
    request = _put(jobs, item)
    assert list(vars(jobs.get())) == ["reply"]
    del item, jobs
    assert [reference() for reference in references] == [None] * 3
    launch(request, inferred=True)


def no_reference_is_kept_or_lost():
    def serve(size):
        requests = [_put(jobs, (shared, Future())) for _ in range(size)]
        for _, reply in [jobs.get() for _ in requests]:
            reply.set_result(None)
        for request in requests:
            request.end()

    def counts():
        for size in [1, 2, 70] * 10:
            serve(size)
        gc.collect()
        return [sys.getallocatedblocks(), *map(sys.getrefcount, (shared, jobs, None, True, False, 0, ()))]

    jobs = queue.SimpleQueue()
    shared = object()
    counts()
    changes = [after - before for before, after in zip(counts(), counts())]
    assert max(map(abs, changes)) < 100, changes
    launch(None)


def until_the_answer_or_the_end():
    jobs = queue.Queue()
    request = _put(jobs, {"reply": Future()})
    item = jobs.get()
    launch(request, inferred=True)
    item["reply"].set_result(None)
    launch(None)

    request = _put(jobs, "job")
    jobs.get()
    launch(request, inferred=True)
    _on_thread(request.end)
    threading.Event().wait(0.01)
    launch(None)


def the_programs_choice_wins():
    jobs = queue.Queue()
    request = _put(jobs, "job")
    jobs.get()
    with span() as own:
        launch(own)
    token = context.attach(context.Context())
    launch(None)
    context.detach(token)
    with otelgpu.batch([tracer().start_span("member")], name="step"):
        launch("step")
    launch(request, inferred=True)


def a_request_that_takes_keeps_its_span():
    jobs = queue.Queue()
    _put(jobs, Future())
    with span() as own:
        jobs.get()
        launch(own)


def a_pool_changes_nothing():
    def borrow(pool, request, inferred):
        connection = pool.get()
        launch(request, inferred=inferred)
        pool.put(connection or object())
        launch(request, inferred=inferred)

    def attach_and_borrow(pool, request):
        context.attach(trace.set_span_in_context(request))
        borrow(pool, request, False)

    for filling in None, object():
        pool = queue.LifoQueue()
        with span("start-up"):
            pool.put(filling)
        for _ in range(2):
            with span(end_on_exit=False) as request:
                _on_thread(borrow, pool, request, True)
                _on_thread(attach_and_borrow, pool, request)
                contextvars.copy_context().run(borrow, pool, request, False)
            _on_thread(borrow, pool, None, False)


async def a_getters_result_keeps_its_task():
    gc.disable()
    jobs = asyncio.Queue()
    task = asyncio.create_task(jobs.get())
    reference = weakref.ref(task)
    result = task.result
    del task
    with span(end_on_exit=False) as request:
        jobs.put_nowait("job")
    for _ in range(3):
        await asyncio.sleep(0)
    assert result() == "job"
    launch(request, inferred=True)
    del result
    assert reference() is None


async def a_semaphore_changes_nothing():
    async def child(request):
        for _ in range(3):
            await slots.put(object())
            await asyncio.sleep(0)
            slots.get_nowait()
            launch(request)

    async def serve():
        with span() as request:
            await asyncio.create_task(child(request))

    for slots in asyncio.LifoQueue(2), asyncio.Queue(2):  # noqa: B007
        await asyncio.gather(serve(), serve(), serve())


async def a_pool_that_another_request_has_filled():
    async def child(pool, size, request):
        connections = []
        for _ in range(size):
            connections.append(await pool.get())
            launch(None)
        for connection in connections:
            pool.put_nowait(connection)
        launch(request)
        await pool.get()
        launch(request)

    for size in 1, 2:
        pool = asyncio.Queue()
        with span("filler", end_on_exit=False):
            for _ in range(size):
                pool.put_nowait(object())
        with span() as request:
            await asyncio.create_task(child(pool, size, request))


def _items_of_pools():
    return object(), {"closed": Future()}, {"ready": threading.Event()}, {"outbox": queue.Queue()}


def a_thread_borrows_the_only_item_of_an_open_request():
    def borrow(pool, request):
        connection = pool.get()
        launch(None)
        pool.put(connection)
        launch(request, inferred=True)
        pool.get()
        launch(request, inferred=True)

    for item in _items_of_pools():
        pool = queue.Queue()
        _put(pool, item)
        with span() as request:
            _on_thread(borrow, pool, request)


async def a_pool_to_which_the_borrowers_request_has_added():
    async def borrow(pool, owners):
        for owner in owners:
            await pool.get()
            launch(owner, inferred=owner is not None)

    for item in _items_of_pools():
        for pool in asyncio.Queue(), asyncio.LifoQueue():
            _put_nowait(pool, item)
            with span() as request:
                pool.put_nowait(object())
                owners = [request, None] if type(pool) is asyncio.LifoQueue else [None]
                await asyncio.create_task(borrow(pool, owners))


def a_worker_borrows_from_the_pool_of_an_open_request():
    for item in _items_of_pools():
        jobs = queue.Queue()
        pool = queue.Queue()
        _put(pool, item)
        request = _put(jobs, "job")
        worker = contextvars.Context()
        worker.run(jobs.get)
        worker.run(pool.get)
        worker.run(launch, None)
        worker.run(pool.put, item)
        worker.run(launch, request, inferred=True)


async def a_worker_that_a_request_starts():
    async def work(jobs, owners):
        for owner in owners:
            await jobs.get()
            launch(owner, inferred=owner is not None)

    # The first item of another request may be a pool's.
    jobs = asyncio.Queue()
    _put_nowait(jobs, object())
    other = _put_nowait(jobs, object())
    with span() as starter:
        jobs.put_nowait(object())
        await asyncio.create_task(work(jobs, [None, other, starter]))

    # It is not if the worker is older than the queue's use, and has had a job of its starter.
    jobs = asyncio.Queue()
    requests = []
    with span() as starter:
        worker = asyncio.create_task(work(jobs, requests))
        jobs.put_nowait(object())
        requests += starter, _put_nowait(jobs, object())
        await worker

    # Nor is it if that request waits for its reply.
    async def ask():
        with span() as request:
            requests.append(request)
            reply = asyncio.get_running_loop().create_future()
            jobs.put_nowait(reply)
            await reply

    jobs = asyncio.Queue()
    requests = []
    asking = asyncio.create_task(ask())
    await asyncio.sleep(0)
    with span():
        await asyncio.create_task(work(jobs, requests))
    asking.cancel()


def a_thread_that_is_fed_by_a_socket_loses_the_span():
    def work(receive):
        launch(request, inferred=True)
        receive()
        launch(None)

    near, far = socket.socketpair()
    for receive in lambda: far.recv(1), lambda: far.recv_into(bytearray(1)), lambda: far.makefile("rb", 0).read(1):
        near.send(b"x")
        with span() as request:
            _on_thread(work, receive)
            launch(request)


async def a_requests_own_work_may_use_a_socket():
    def download():
        far.recv(1)
        launch(request)

    async def ask():
        reader, writer = await asyncio.open_connection(sock=far)
        writer.write(b"question")
        await reader.readline()
        launch(request)

    async def wake_up():
        await asyncio.to_thread(int)
        launch(request, inferred=True)

    near, far = socket.socketpair()
    near.send(b"xxanswer\n")
    with span() as request:
        download()
        await asyncio.to_thread(download)
        await asyncio.create_task(ask())
        _on_thread(asyncio.run, wake_up())


async def a_task_that_is_fed_by_a_socket_loses_the_span():
    async def work(receive):
        launch(request)
        await receive()
        launch(None)

    near, far = socket.socketpair()
    far.setblocking(False)
    near.send(b"xjob\n")
    with span() as request:
        await asyncio.create_task(work(lambda: asyncio.get_running_loop().sock_recv(far, 1)))
        reader, writer = await asyncio.open_connection(sock=far)
        await asyncio.create_task(work(reader.readline))
        launch(request)
    writer.close()


def a_streamer_keeps_its_span():
    def generate():
        for token in "a", "b", None:
            launch(request, inferred=True)
            tokens.put(token)

    tokens = queue.Queue()
    with span() as request:
        threading.Thread(target=generate).start()
        while tokens.get():
            launch(request)


def logging_is_no_answer():
    jobs = queue.Queue()
    records = queue.Queue()
    request = _put(jobs, Future())
    jobs.get()
    records.put(logging.makeLogRecord({}))
    launch(request, inferred=True)
    contextvars.Context().run(lambda: (records.get(), launch(None)))


def an_engines_queue_and_thread_are_left_alone():
    for jobs in queue.Queue(), queue.SimpleQueue():
        _unfollowed.ignore_queue(jobs)
        _put(jobs, "job")
        jobs.get()
        launch(None)
    jobs = queue.Queue()
    _put(jobs, "job")
    _unfollowed.ignore_thread()
    jobs.get()
    launch(None)
