"""Runs steps of a small Llama. Each line of the input names a sort of step, and gets a line of JSON as its answer.

With the argument "profile", the answer has the work of each layer by torch.profiler's stacks and modules.
"""

import collections
import difflib
import json
import os
import sys
import tempfile
import time

import torch
import transformers

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
STEPS = 8 if ON_GPU else 2
WIDTH = 2048 if ON_GPU else 32
TOKENS = 4096 if ON_GPU else 8

torch.manual_seed(0)
config = transformers.LlamaConfig(
    vocab_size=4 * WIDTH,
    hidden_size=WIDTH,
    intermediate_size=2 * WIDTH,
    num_hidden_layers=3,
    num_attention_heads=16,
    max_position_embeddings=TOKENS,
)
with torch.device(DEVICE):
    model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
    tokens = torch.randint(config.vocab_size, (1, TOKENS))
    # With a mask that is ready, transformers asks the device nothing, which a graph's capture would not allow.
    mask = torch.ones(1, 1, TOKENS, TOKENS, dtype=torch.bool).tril()
    small = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.Linear(64, 64))
    small_input = torch.ones(8, 64)
compiled = torch.compile(small, mode="reduce-overhead")
graphs = []


def wait():
    if ON_GPU:
        torch.cuda.synchronize()


@torch.no_grad()
def eager():
    return model(tokens, attention_mask=mask, use_cache=False).logits


def train():
    model.zero_grad()
    loss = model(tokens, attention_mask=mask, labels=tokens, use_cache=False).loss
    loss.backward()
    return loss


def capture():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        graphs.append((graph, eager()))


def replay():
    graph, logits = graphs[-1]
    graph.replay()
    return logits


@torch.no_grad()
def run_compiled():
    return compiled(small_input)


def module_paths():
    """Returns the path for each of the profiler's names, which number a class's instances as they are first called."""
    called = {}
    hooks = [
        module.register_forward_pre_hook(lambda module, _, path=path: called.setdefault(path, module) and None)
        for path, module in model.named_modules()
    ]
    eager()
    for hook in hooks:
        hook.remove()
    counts = collections.Counter()
    paths = {}
    for path, module in called.items():
        kind = type(module).__name__
        paths[f"nn.Module: {kind}_{counts[kind]}"] = path or kind
        counts[kind] += 1
    return paths


def innermost(events, inner):
    """Returns the shortest of the events that the start of another lies in, or None."""
    around = (e for e in events if e["tid"] == inner["tid"] and e["ts"] <= inner["ts"] <= e["ts"] + e["dur"])
    return min(around, key=lambda e: e["dur"], default=None)


def profile(step):
    """Returns the layer and the nanoseconds of each piece of work of some steps, in the order in which they ran."""
    paths = module_paths()
    wait()
    with torch.profiler.profile(with_stack=True, with_modules=True) as profiler:
        result = repeat(step)
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(os.path.join(folder, "trace.json"))
        with open(os.path.join(folder, "trace.json")) as file:
            events = sorted((e for e in json.load(file)["traceEvents"] if e.get("ph") == "X"), key=lambda e: e["ts"])

    modules = [e for e in events if e["name"] in paths]
    nodes = [e for e in events if e["name"].startswith("autograd::engine::evaluate_function")]
    # Of the operations with one sequence number, the last has made the node.
    makers = {
        e["args"]["Sequence number"]: e
        for e in events
        if "Sequence number" in e.get("args", {}) and not e["args"].get("Fwd thread id")
    }
    launches = {e["args"]["correlation"]: e for e in events if e.get("cat") in ("cuda_runtime", "cuda_driver")}

    def layer_of(launch):
        node = innermost(nodes, launch)
        origin = makers.get(node["args"].get("Sequence number")) if node else launch
        module = innermost(modules, origin) if origin else None
        return ("backward " if node else "") + (paths[module["name"]] if module else "")

    if ON_GPU:
        on_device = [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
        work = [(launches[e["args"]["correlation"]], e) for e in on_device]
    else:
        work = [(e, e) for e in events if e["name"] == "aten::mm"]
    return result, [{"name": e["name"], "layer": layer_of(launch), "ns": round(e["dur"] * 1000)} for launch, e in work]


def copy_layers(named, work):
    """Gives each piece of work the layer of the piece that has its place among the named ones."""
    names = [[piece["name"] for piece in pieces] for pieces in (named, work)]
    for change, start, end, own_start, own_end in difflib.SequenceMatcher(None, *names, autojunk=False).get_opcodes():
        if change != "equal":
            print("a replay has", names[1][own_start:own_end], "for", names[0][start:end], file=sys.stderr)
        for one, other in zip(named[start:end], work[own_start:own_end]):
            other["layer"] = one["layer"]


def repeat(step):
    # The pauses keep the device far from its power limit, where its clock would differ between runs.
    time.sleep(0.03)
    for _ in range(STEPS):
        result = step()
        wait()
        time.sleep(0.03)
    return result


def measure(step):
    answer = {"steps": STEPS, "start": time.monotonic_ns()}
    if sys.argv[1:] != ["profile"] or step is run_compiled:
        result = repeat(step)
    elif step is replay:
        # The profiler sees no modules in a replay. But that runs the work of an eager step, in the same order.
        _, named = profile(eager)
        result, work = profile(replay)
        copy_layers(named, work)
        answer["work"] = work
    else:
        result, answer["work"] = profile(step)
    answer["end"] = time.monotonic_ns()
    counters = torch._dynamo.utils.counters
    answer["result"] = result.detach().double().sum().item()
    answer["compilations"] = counters["stats"]["unique_graphs"] + counters["frames"]["total"]
    answer["breaks"] = sum(counters["graph_break"].values())
    return answer


def warm_up():
    for step in (eager, train, run_compiled) if ON_GPU else (eager, train):
        for _ in range(3):
            step()
    wait()


for command in map(str.strip, sys.stdin):
    action = globals()[command]
    print(json.dumps(action() if action in (warm_up, capture) else measure(action)), flush=True)
