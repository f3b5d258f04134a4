"""The adapters for vLLM, SGLang and Ray Serve, on the stand-ins of stand_ins/ and not on the engines themselves."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine_runs import MODES, STAND_INS, Served, serve_on_fake_gpu
from harness import ROOT, Runner, clean_environment

TRACE = "0af7651916cd43dd8448eb211c80319c"
# For each engine, the settings that give it two ranks, and those that switch its own tracing on.
TWO_RANKS = {"vllm": {"tensor_parallel_size": 2}, "sglang": {"tp_size": 2}}
TRACING = {"vllm": {"otlp_traces_endpoint": "unused"}, "sglang": {"enable_trace": True}}


def serve(
    run: Runner,
    driver: Path,
    engine: str,
    mode: str = "always",
    folder: Path = STAND_INS,
    release: str = "",
    **settings: object,
) -> Served:
    arguments = "--model=tiny", "--settings=" + json.dumps(settings), engine
    served = serve_on_fake_gpu(run, driver, mode, *arguments, path=str(folder), STAND_IN_RELEASE=release)
    assert len(served.requests) == 32
    return served


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("mode", MODES)
def test_two_ranks_give_their_time_and_count_tokens_once(
    run: Runner, driver_folder: Path, engine: str, mode: str
) -> None:
    served = serve(run, driver_folder, engine, mode, **TWO_RANKS[engine])
    for request in served.requests:
        served.check_exact(request, ranks=2)
    served.check_metrics("tiny")
    served.check_on_real_gpu()


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("release", ["old", "new"])
def test_shares_go_under_the_engines_own_span(run: Runner, driver_folder: Path, engine: str, release: str) -> None:
    served = serve(run, driver_folder, engine, release=release, **TRACING[engine])
    spans = served.printed("engine-span")
    assert len(spans) == len(served.requests)
    children = {span["parent"]: span["span"] for span in spans}
    for request in served.requests:
        served.check_exact(request, parent=children[request["span"]])
    served.check_metrics("tiny")
    if engine == "vllm":
        assert {(span["name"], *span["attributes"]) for span in spans} == {("llm_request", "gen_ai.request.id")}


@pytest.mark.parametrize(("mode", "release"), [("always", "old"), ("always", "new"), ("light", "new")])
def test_ray_serve_shares_batches_equally(run: Runner, driver_folder: Path, mode: str, release: str) -> None:
    served = serve(run, driver_folder, "ray_serve", mode, release=release)
    assert served.shares == {request["span"]: {"time": served.time_of(1)} for request in served.requests}


VLLM_CLIENT = """
import asyncio, vllm.tracing
from vllm import SamplingParams
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.v1.engine.async_llm import AsyncLLM

async def ask(name, tokens, headers=None):
    async for _ in engine.generate({"prompt_token_ids": [0] * tokens}, SamplingParams(max_tokens=1), name, headers):
        pass
"""


def test_vllm_takes_headers_while_its_tracing_is_off(run: Runner) -> None:
    result = run.code(
        f"""{VLLM_CLIENT}
engine = AsyncLLM(AsyncEngineArgs("tiny"))
async def over_http(name, tokens, headers):
    vllm.tracing.contains_trace_headers(headers)
    await ask(name, tokens)
async def main():
    given = {{"traceparent": "00-{TRACE}-000000000000000b-01", "otelgpu-member": "forged"}}
    await asyncio.gather(
        over_http("a", 3, {{"traceparent": "00-{TRACE}-000000000000000a-01", "tracestate": "vendor=a"}}),
        ask("b", 5, given),
        over_http("malformed", 7, {{"traceparent": "nonsense"}}),
        over_http("untraced", 11, {{}}),
    )
    assert given["otelgpu-member"] == "forged"
asyncio.run(main())
engine.shutdown()
""",
        path=str(STAND_INS),
    )
    assert result.shares() == {"000000000000000a": 300, "000000000000000b": 500}
    assert {share.state for share in result.of_type("share")} == {"vendor=a", ""}
    assert "steps aside" not in result.stderr


def test_sglang_takes_headers_while_its_tracing_is_off(run: Runner) -> None:
    result = run.code(
        f"""
import sglang, types
engine = sglang.Engine("tiny")
request = types.SimpleNamespace(headers={{"traceparent": "00-{TRACE}-000000000000000a-01"}})
for request in request, None:
    engine.loop.run_until_complete(engine.async_generate([0] * 3, {{"max_new_tokens": 2}}, request))
engine.shutdown()
""",
        path=str(STAND_INS),
    )
    assert result.shares() == {"000000000000000a": 400}


def test_vllm_gives_an_aborted_request_its_span(run: Runner) -> None:
    result = run.code(
        f"""{VLLM_CLIENT}
engine = AsyncLLM(AsyncEngineArgs("tiny", otlp_traces_endpoint="unused"))
async def main():
    task = asyncio.create_task(ask("a", 1000))
    for _ in range(3):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
asyncio.run(main())
engine.shutdown()
""",
        path=str(STAND_INS),
    )
    (span,) = Served(result, "always").printed("engine-span")
    assert list(result.shares()) == [span["span"]]


def survey(folder: Path) -> dict[str, list[str]]:
    """Returns the names that otelgpu doctor would find missing from each stand-in in a folder."""
    command = sys.executable, "-S", "-c", "from otelgpu.engines import _survey; _survey.main()"
    output = subprocess.check_output(command, env=clean_environment(PYTHONPATH=f"{ROOT / 'python'}:{folder}"))
    return {engine["title"]: engine["missing"] for engine in json.loads(output)}


def test_stand_ins_have_all_that_the_adapters_need() -> None:
    assert survey(STAND_INS) == {"vLLM": [], "SGLang": [], "Ray Serve": []}


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        ("vllm", "execute_model"),
        ("vllm", "num_prompt_tokens"),
        ("sglang", "run_batch"),
        ("sglang", "decoding_reqs"),
        ("ray_serve", "_assign_func_results"),
    ],
)
def test_an_adapter_that_misses_a_name_steps_aside(run: Runner, driver_folder: Path, engine: str, name: str) -> None:
    folder = Path(shutil.copytree(STAND_INS, run.folder / "renamed"))
    for path in folder.rglob("*.py"):
        path.write_text(path.read_text().replace(name, "renamed"))
    served = serve(run, driver_folder, engine, folder=folder)
    (message,) = [line for line in served.result.stderr.splitlines() if "steps aside" in line]
    assert name in message
    (missing,) = [missing for names in survey(folder).values() for missing in names]
    assert missing.endswith(name)


def test_vllm_tells_computing_again_from_guessing(run: Runner) -> None:
    run.code("""
from types import SimpleNamespace
from otelgpu import _step
from otelgpu.engines import _vllm
computed = {"last chunk": 10, "decoding": 11, "guessing": 14, "preempted": 15}
requests = {name: SimpleNamespace(num_prompt_tokens=10, num_computed_tokens=n) for name, n in computed.items()}
known = _vllm._Requests()
for name in [*range(1000), *requests]:
    known.add(name, _step.UNTRACED, requests.keys())
assert len(known._members) <= 2 * len(requests) + 1
scheduled = {"last chunk": 1, "decoding": 1, "guessing": 3, "preempted": 15}
output = SimpleNamespace(num_scheduled_tokens=scheduled, scheduled_spec_decode_tokens={"guessing": [0, 0]})
assert list(known.phases(output, requests)) == [0, 0, 0, 1]
assert known.members(scheduled) == _step.with_phase(_step.UNTRACED, prefills=True) + 3 * _step.UNTRACED
""")
