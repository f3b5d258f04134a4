"""The library's built-in functions follow what the Python ones would."""

import pytest

from harness import Runner

# Each takes the hook off a quick path: the built-in functions, or the wrappers with exact parameters.
OTHER_PATHS = {
    "built-in": "",
    "greenlet": "import opentelemetry.sdk.trace, otelgpu._follow as f; f.before_sync.append(lambda: None)",
    "no built-in": "import opentelemetry.trace, otelgpu._fast_path as f; f.install = lambda *_: None",
    "another SDK": "import opentelemetry.trace, otelgpu._otel as o; o._wrap = lambda original, exact, general: general",
}


@pytest.mark.parametrize("path", OTHER_PATHS)
def test_ids_names_and_ends(run: Runner, path: str) -> None:
    result = run.code(f"""{OTHER_PATHS[path]}
import enum, types, gpu
from opentelemetry import context, trace
from opentelemetry.propagate import extract
gpu.start(), gpu.tracer()
assert isinstance(context._RUNTIME_CONTEXT.attach, types.BuiltinFunctionType) == {path != "no built-in"}
class Route(str, enum.Enum):
    A = "a"
for flags in "01", "00":
    parent = extract({{"traceparent": "00-ff0102030405060708090a0b0c0d0efe-b7ad6b7169203331-" + flags}})
    for name in "plain", "größe", "n\\0l", "lone \\ud800", Route.A, 7:
        with gpu.span(name, context=parent) as span:
            gpu.launch(span, sampled=flags == "01")
    for end_time in None, 2**62, 1.5:
        with gpu.span("ends early", context=parent, end_on_exit=False) as span:
            span.end(end_time)
            gpu.launch(None)
            with trace.use_span(span):
                gpu.launch(None)
""")
    result.check_parents()
    assert {span.trace for span in result.of_type("summary") if span.parent} == {"ff0102030405060708090a0b0c0d0efe"}
    names = "plain", "größe", "n l", "lone ?", "Route.A", "7"
    assert result.totals("gpu.operation.activities", "gpu.operation") == dict.fromkeys(names, 2)
    assert "Python hook" not in result.stderr


def test_no_reference_is_kept_or_lost_and_errors_are_the_apis(run: Runner) -> None:
    run.code("""
import gc, inspect, sys, gpu, otelgpu
from opentelemetry import context, trace
gpu.start()
name = "".join(["re", "quest"])
span = gpu.tracer().start_span(name)
with_span, runtime = trace.set_span_in_context(span), context._RUNTIME_CONTEXT
watched = name, span, with_span, span.get_span_context(), span.get_span_context()[0], type(span), None, True, False
def counts():
    for _ in range(1000):
        context.detach(context.attach(with_span))
    with otelgpu.batch([None]):
        for _ in range(1000):
            context.detach(context.attach(with_span))
    gc.collect()
    return [sys.getallocatedblocks(), *map(sys.getrefcount, watched)]
counts()
assert all(abs(before - after) < 100 for before, after in zip(counts(), counts()))

token = runtime.attach(with_span)
gpu.launch(span)
runtime.detach(token)
for bad, error in (token, RuntimeError), (None, TypeError):
    try:
        runtime.detach(bad)
        sys.exit("no error")
    except error:
        gpu.launch(None)
assert inspect.signature(span.end).parameters["end_time"].default is None
""").check_parents()
