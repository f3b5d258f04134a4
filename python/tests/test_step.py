"""The steps that the engines' adapters make: members, parts, tokens and phases."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import OTELGPU, ROOT, Runner, clean_environment

TRACE = "0af7651916cd43dd8448eb211c80319c"
A = "000000000000000a"
B = "000000000000000b"
PRELUDE = f"""
import pickle, gpu, otelgpu
from otelgpu import _step
gpu.start()
a = _step.member("00-{TRACE}-{A}-01", "vendor=a")
b = _step.member("00-{TRACE}-{B}-01")
"""


def test_a_step_of_two_calls_is_one_step(run: Runner) -> None:
    result = run.code(f"""{PRELUDE}
members = [_step.from_text(_step.to_text(a)), pickle.loads(pickle.dumps(b)), _step.UNTRACED]
step = _step.Step(members, [6, 1, 3], [True, False, True], model="tiny")
with gpu.span() as span:
    step.resume()
    gpu.launch("step")
    step.suspend()
    gpu.launch(span)
    with step:
        gpu.launch("step")
    with step:
        gpu.launch(span)
""")
    result.check_parents()
    assert result.shares() == {A: 120, B: 20}
    assert {share.parent: share.state for share in result.of_type("share")} == {A: "vendor=a", B: ""}
    assert [span.parent for span in result.spans.values() if span.name == "step"] == [""]


@pytest.mark.parametrize(
    ("mode", "device", "time"), [("always", "cupti", "duration_ns"), ("light", "driver", "held_ns")]
)
def test_two_ranks_count_the_engines_tokens_once(
    run: Runner, driver_folder: Path, mode: str, device: str, time: str
) -> None:
    recording = run.folder / "recording"
    options = ["--mode", mode, "--metric-attributes", "tenant", "--record", str(recording)]
    environment = {"LD_LIBRARY_PATH": str(driver_folder)} if mode == "light" else {}
    program = ROOT / "test/wrapped/testdata/phases.py"
    result = run.command(sys.executable, program, device, "2", options=options, **environment)
    requests = json.loads(result.stdout)
    shares = result.of_type("share")
    assert len({share.resource["process.pid"] for share in shares}) == 2
    for phase in "prefill", "decode":
        shown: Counter[str] = Counter()
        for share in shares:
            shown[share.parent] += share.attributes.get(f"gpu.share.{phase}.tokens", 0)
        assert shown == {request["span"]: request[phase] for request in requests if request["span"]}
    for share in shares:
        parts = [share.attributes.get(f"gpu.share.{phase}.{time}", 0) for phase in ("prefill", "decode")]
        assert sum(parts) == share.attributes[f"gpu.share.{time}"]

    level = "light" if mode == "light" else "full"
    wanted: Counter[tuple[str, ...]] = Counter()
    for request in requests:
        for phase in "prefill", "decode":
            wanted[request["tenant"], phase, "toy", level] += request[phase]
    keys = "tenant", "gpu.phase", "gen_ai.request.model", "gpu.capture.level"
    assert result.series("gpu.token.count", *keys) == wanted
    assert set(wanted) <= set(result.series("gpu.cost.time", *keys))

    replay = [OTELGPU, "replay", "--report", recording]
    replayed = subprocess.run(replay, env=clean_environment(), capture_output=True, text=True, check=True)
    rows = [line.split() for line in (replayed.stdout + replayed.stderr).splitlines() if "toy: " in line]
    assert {row[-1]: int(row[2]) for row in rows} == {
        phase: sum(request[phase] for request in requests) for phase in ("prefill", "decode")
    }


def test_a_member_has_its_own_tenant_or_none(run: Runner) -> None:
    code = f"""{PRELUDE}
with gpu.span(attributes={{"tenant": "leader"}}):
    leader = _step.member("00-{TRACE}-{B}-01", like=_step.current_member())
    with _step.Step([a, leader], [1, 3]):
        gpu.launch("step")
"""
    result = run.code(code, options=["--metric-attributes", "tenant"])
    assert result.costs() == {"step gpu.phase=decode": 25, "request gpu.phase=decode tenant=leader": 75}


def test_each_member_pays_under_the_operation_of_its_span(run: Runner) -> None:
    result = run.code(f"""{PRELUDE}
members = [a]
for name in "GET /users/42", "POST /chat":
    with gpu.span(name):
        members.append(_step.from_text(_step.to_text(_step.current_member())))
with _step.Step(members, [1, 1, 2]):
    gpu.launch("step")
    with gpu.span("sample", context={{}}) as span:
        gpu.launch(span)
""")
    tokens = {"step": 1, "GET /users/*": 1, "POST /chat": 2}
    assert result.totals("gpu.token.count", "gpu.operation") == tokens
    wanted = {f"{name} gpu.phase=decode": 25 * count for name, count in tokens.items()}
    assert result.costs() == {**wanted, "sample gpu.phase=decode": 100}


def test_a_step_that_is_named_after_its_phase_keeps_the_callers_labels(run: Runner) -> None:
    code = f"""{PRELUDE}
with gpu.span("GET /infer", attributes={{"tenant": "red"}}):
    gpu.launch(None)
    with _step.Step([_step.current_member()], [3], True, name="prefill", under_current_span=True):
        gpu.launch("prefill")
"""
    result = run.code(code, options=["--metric-attributes", "tenant"])
    assert result.costs() == {"GET /infer tenant=red": 100, "GET /infer gpu.phase=prefill tenant=red": 100}
    assert result.series("gpu.operation.activities", "gpu.operation", "tenant") == {("GET /infer", "red"): 2}
    assert [span.name for span in result.of_type("batch")] == ["prefill"]


def test_the_programs_own_batch_wins(run: Runner) -> None:
    result = run.code(f"""{PRELUDE}
with otelgpu.batch(["00-{TRACE}-{B}-01"]), _step.Step([a]):
    gpu.launch("batch")
""")
    result.check_parents()
    assert result.shares() == {B: 100}


def test_nothing_raises(run: Runner) -> None:
    result = run.code(f"""{PRELUDE}
assert _step.member(1) == _step.member("nonsense") == _step.current_member() == _step.UNTRACED
for text in None, "", "é", "AAAA", _step.to_text(a)[:-4], _step.to_text(a + b"x"):
    assert _step.from_text(text) == _step.UNTRACED
bad = [None], [[None]], [[a[:-1]]], [[a + b]], [[a], [1, 2]], [[a], [-1]], [[a], [1], []], [[a] * 8193]
for arguments in *bad, [[a], dict(x=1, y=2)], [[a], dict(x=-1)], [[a], dict(x=None)]:
    with gpu.span() as span, _step.Step(*arguments):
        gpu.launch(span)
# A step that is dropped between its calls ends.
for _ in range(5000):
    step = _step.Step([a])
    step.resume()
    step.suspend()
with _step.Step([a]):
    gpu.launch("step")
""")
    result.check_parents()
    assert result.shares() == {A: 100}
