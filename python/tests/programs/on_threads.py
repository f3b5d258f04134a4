"""Spans on threads, in pools and in greenlets."""

import contextvars
import multiprocessing
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

from opentelemetry import context, trace

from gpu import launch, span, tracer


def _finish(*threads):
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def nested():
    launch(None)
    with span() as outer:
        launch(outer)
        with span() as inner:
            launch(inner)
        launch(outer)
        tracer().start_span("never current").end()
        launch(outer)
        token = context.attach(context.Context())
        launch(None)
        context.detach(token)
        with trace.use_span(trace.INVALID_SPAN):
            launch(None)
    launch(None)


def odd_names():
    for name in "", "a\0b", "\udc80", "é" * 5000, 7:
        with span(name) as request:
            launch(request)


def concurrent():
    barrier = threading.Barrier(32)

    def serve():
        for _ in range(10):
            with span() as request:
                barrier.wait()
                launch(request)
            launch(None)

    _finish(*(threading.Thread(target=serve) for _ in range(32)))


def context_run():
    with span(end_on_exit=False) as first:
        copy = contextvars.copy_context()
    with span() as second:
        copy.run(launch, first)
        launch(second)
        contextvars.Context().run(launch, owner=None)
        try:
            copy.run(lambda: 1 / 0)
        except ZeroDivisionError:
            launch(second)


def executor():
    def item(request):
        launch(request)
        assert trace.get_current_span() is trace.INVALID_SPAN or sys.flags.thread_inherit_context
        with span() as own:
            launch(own)
        launch(request)

    with ThreadPoolExecutor(1, initializer=launch, initargs=[None]) as pool, ThreadPoolExecutor(1) as other:
        for _ in range(3):
            with span() as request:
                pool.submit(item, request=request).result()
                pool.submit(lambda r: other.submit(item, r).result(), request).result()
                assert pool.submit(lambda: 1 / 0).exception()
            pool.submit(launch, None).result()
            other.submit(launch, None).result()


def work_item_that_ends_its_request():
    with ThreadPoolExecutor(1) as pool, span(end_on_exit=False) as request:
        pool.submit(lambda: (launch(request), request.end(), launch(None))).result()


def thread_pool():
    with span():
        pool = ThreadPool(2)
    with span() as request:
        pool.apply(launch, [request])
        pool.map(launch, [request] * 4)
        pool.starmap(launch, [[request]] * 4)
        list(pool.imap(launch, [request] * 4))
        list(pool.imap_unordered(func=launch, iterable=[request] * 4, chunksize=2))
    pool.map(launch, [None] * 4)


def thread_inherits_until_the_span_ends():
    barrier = threading.Barrier(2)

    def generate():
        launch(request, inferred=True)
        with span() as own:
            launch(own)
        launch(request, inferred=True)
        barrier.wait()
        barrier.wait()
        launch(None)
        with span() as own:
            launch(own)
        launch(None)

    with span() as request:
        thread = threading.Thread(target=generate)
        thread.start()
        barrier.wait()
    threading.Event().wait(0.01)
    barrier.wait()
    thread.join()
    assert "run" not in vars(thread)


def thread_subclass_inherits():
    class Generator(threading.Thread):
        def run(self):
            launch(request, inferred=True)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(launch, request, inferred=True).result()

    with span() as request:
        _finish(Generator())


def worker_on_a_pipe_loses_the_span():
    def serve(take):
        launch(request, inferred=True)
        take()
        launch(None)

    work, simple, (reader, writer) = multiprocessing.Queue(), multiprocessing.SimpleQueue(), multiprocessing.Pipe()
    for put, take in (simple.put, simple.get), (writer.send, reader.recv), (work.put, work.get):
        put(None)
        with span() as request:
            _finish(threading.Thread(target=serve, args=[take]))


def daemons_inherit_nothing():
    with span() as request:
        _finish(threading.Thread(target=launch, args=[None], daemon=True))
        launch(request)
    with trace.use_span(request):  # it has ended
        _finish(threading.Thread(target=launch, args=[None]))


def greenlets():
    import greenlet

    def interleave():
        events = []
        greenlet.settrace(lambda event, _: events.append(event))
        main = greenlet.getcurrent()

        def serve():
            launch(None)
            with span() as request:
                for _ in range(3):
                    main.switch()
                    launch(request)

        with span() as own:
            for one in [greenlet.greenlet(serve), greenlet.greenlet(serve)] * 4:
                one.switch()
                launch(own)
        assert len(events) == 16

    interleave()
    _finish(threading.Thread(target=interleave))


def ended_span_is_not_followed():
    with span() as request:
        copy = contextvars.copy_context()
    copy.run(launch, None)
    request = tracer().start_span("request")
    with trace.use_span(request):
        launch(request)
        request.end()
        launch(None)


def endless_work_item():
    work = queue.Queue()

    def serve():
        while work.get():
            launch(None)

    with ThreadPoolExecutor(1) as pool:
        with span():
            pool.submit(serve)
            threading.Event().wait(0.05)
        work.put(True)
        work.put(False)


def work_item_clears_its_context():
    def item():
        token = context.attach(context.Context())
        launch(None)
        context.detach(token)
        launch(request)

    with span() as request, ThreadPoolExecutor(1) as pool:
        pool.submit(item).result()


def worker_that_is_given_its_starters_context():
    """As by ThreadingInstrumentor."""

    def serve(first):
        context.attach(first)
        launch(request)
        handed = work.get()
        launch(other, inferred=True)
        context.attach(context.set_value("key", "value"))
        launch(other, inferred=True)
        token = context.attach(handed)
        launch(request)
        context.detach(token)
        launch(other, inferred=True)

    for daemon in True, False:
        with span() as request:
            first = context.get_current()
            work = queue.Queue()
            worker = threading.Thread(target=serve, args=[first], daemon=daemon)
            worker.start()
            with span(end_on_exit=False) as other:
                work.put(first)
            worker.join()


def thread_given_a_context_is_not_inferred():
    barrier = threading.Barrier(2)
    work = queue.Queue()
    work.put(None)

    def generate():
        work.get()
        launch(request)
        barrier.wait()
        barrier.wait()
        launch(request)

    with span() as request:
        thread = threading.Thread(target=contextvars.copy_context().run, args=[generate])
        thread.start()
        barrier.wait()
    threading.Event().wait(0.01)
    barrier.wait()
    thread.join()
