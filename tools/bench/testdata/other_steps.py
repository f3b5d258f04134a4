"""Runs the steps of the adapters for SGLang, transformers and Ray Serve, with 256 requests of 5 tenants."""

import asyncio
import queue
from types import ModuleType, SimpleNamespace

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from otelgpu import _step
from otelgpu.engines import _ray_serve, _sglang, _transformers_batching

REQUESTS = 256
TENANTS = 5


class Record:
    """An object of an engine. Unlike a SimpleNamespace, it is of a class that is written in Python."""

    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


class Decode:
    def is_decode(self):
        return True

    def is_split_prefill(self):
        return False


class Scheduler:
    server_args = SimpleNamespace(speculative_num_draft_tokens=None, served_model_name="tiny")
    attn_tp_rank = 0
    attn_cp_rank = 0
    pp_rank = 0

    def run_batch(self, batch):
        return DELAYED

    def launch_batch_sample_if_needed(self, result):
        pass


DELAYED = SimpleNamespace(delay_sample_func=int)
tracer = TracerProvider().get_tracer("bench")
spans = [tracer.start_span("request", attributes={"tenant": f"tenant {n % TENANTS}"}) for n in range(REQUESTS)]
members = [_step.member(span) for span in spans]

module = ModuleType("sglang.srt.managers.scheduler")
module.Scheduler = Scheduler
_sglang.patch_scheduler(module)
scheduler = Scheduler()
batch = Record(reqs=[Record(time_stats=Record(_otelgpu_member=member)) for member in members], forward_mode=Decode())

states = [Record(_otelgpu_member=member, _otelgpu_prompt_length=100, position_offset=100) for member in members]
scheduled = [Record(state=state, query_length=1) for state in states]

loop = asyncio.new_event_loop()
futures = [loop.create_future() for _ in spans]
for span, future in zip(spans, futures):
    with trace.use_span(span):
        _ray_serve._request_queued(Record(queue=queue.Queue()), Record(future=future))


def sglang():
    scheduler.launch_batch_sample_if_needed(scheduler.run_batch(batch))


def transformers():
    _transformers_batching._loop.running = True
    _transformers_batching._adapter.call(_transformers_batching._begin_step, None, scheduled)
    _transformers_batching._end_step()


def ray():
    with _ray_serve._adapter.call(_ray_serve._make_step, None, None, futures):
        pass
