"""Runs real PyTorch on the CPU, with a launch on the fake CUPTI for each operation that is no view.

What layer each launch should get is worked out by hooks on the modules and marks on autograd's nodes.
"""

import copy
import gc
import sys
import threading
from unittest import mock

import stack_fakes as gpu
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

running = []  # the paths of the modules that are being called
layer_of_node = {}  # by sequence number


def note_nodes():
    for sequence in range(len(layer_of_node), torch._C._autograd._get_sequence_nr()):
        layer_of_node[sequence] = running[-1] if running else ""


class Launching(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not operation.is_view and operation is not torch.ops.aten._unsafe_view.default:
            node = torch._C._current_autograd_node()
            layer = running[-1] if running else layer_of_node.get(node._sequence_nr(), "") if node else ""
            gpu.expect(gpu.launch(), layer=layer, backward=node is not None, operation=str(operation))
        return operation(*args, **(kwargs or {}))


def watch(module, path):
    def enter(*_):
        note_nodes()
        running.append(path)

    def leave(*_):
        note_nodes()
        running.pop()

    module.register_forward_pre_hook(enter)
    module.register_forward_hook(leave, always_call=True)
    return module


def watch_all(model):
    for path, module in model.named_modules():
        watch(module, path or type(model).__name__)
    return model


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(4, 8)
        self.down = nn.Linear(4, 4)

    def forward(self, x):
        # The slice launches nothing, but its backward pass does.
        return x + self.down(self.up(x).relu()[:, :4])


class Model(nn.Module):
    def __init__(self, checkpoints=False):
        super().__init__()
        self.layers = nn.ModuleList(Block() for _ in range(3))
        self.checkpoints = checkpoints

    def forward(self, x):
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpoints else layer(x)
        return watch(nn.Softmax(dim=1), "Softmax")(x)


def backward(loss):
    note_nodes()
    with Launching():
        loss.backward()


def train():
    for model in watch_all(copy.deepcopy(Model())), watch_all(Model(checkpoints=True)):
        for _ in range(2):
            with Launching():
                loss = model(torch.ones(2, 4)).square().sum()
            # On a GPU, too, another thread runs the backward pass.
            note_nodes()
            thread = threading.Thread(target=backward, args=(loss,)) if not model.checkpoints else None
            if thread:
                thread.start()
                thread.join()
            else:
                backward(loss)


def replace_models():
    """Frees each model before it makes the next, whose modules mostly get the same addresses and other names."""
    addresses = set()
    for number in range(30):
        model = nn.Sequential()
        model.add_module(f"name{number}", nn.ReLU())
        addresses.add((id(model), id(model[0])))
        watch_all(model)
        with Launching():
            model(torch.ones(1))
        del model
        gc.collect(0)
    assert len(addresses) < 30, "addresses are used again"


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(nn.Sequential(nn.Identity(), nn.Identity()) for _ in range(200))

    def forward(self, x):
        for expert in self.experts:
            x = expert(x)
        return x


class MakesAModule(nn.Module):
    def forward(self, x):
        return nn.ReLU()(x)


def name_cheaply():
    """Counts the modules that the hook looks into, which holds up the program."""
    layers = sys.modules["otelgpu._layers"]
    model = nn.Sequential(Experts(), MakesAModule())
    with mock.patch.object(layers, "_children", lambda module, real=layers._children: looks.append(1) or real(module)):
        looks = []
        model(torch.ones(1))
        assert 600 < len(looks) < 6000, "a few looks for each module"
        looks = []
        model(torch.ones(1))
        assert 0 < len(looks) < 40, "a module that is made for each call brings no search of the whole model"


def compile_once():
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return lambda *inputs: (gpu.expect(gpu.launch(), layer="0", backward=False), graph(*inputs))[1]

    model = nn.Sequential(torch.compile(Block(), backend=backend))
    for _ in range(3):
        model(torch.ones(2, 4))
    assert len(graphs) == 1
    assert dict(torch._dynamo.utils.counters["frames"]) == {"total": 1, "ok": 1}, "no frame of the hook's is compiled"


gpu.start()
train()
replace_models()
name_cheaply()
compile_once()
