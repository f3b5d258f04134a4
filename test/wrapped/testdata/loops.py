"""Training loops that know nothing of otelgpu: loops.py DEVICE [LOOP...]. Each loop runs in a process of its own.

Each process prints a line of JSON with its loop, its pid and the steps that it has made. On the device cpu, a test
may set `launch`, which then stands for the GPU work of each part of each step.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.profiler import record_function
from torch.utils.data import DataLoader, TensorDataset

WIDTH = 16
BATCH = 4

device = "cpu"
launch = None
# The number of the step that is under way.
step = 1


def _work(part):
    """Launches a kernel that is named after the part and the step that it belongs to."""
    if launch:
        launch(f"{part}_{step}")


def _stepped():
    global step
    step += 1


class _Model(nn.Linear):
    def __init__(self):
        super().__init__(WIDTH, WIDTH, device=device)

    def forward(self, x):
        y = super().forward(x)
        _work("forward" if y.requires_grad else "evaluation")
        if y.requires_grad and launch:
            y.register_hook(lambda _: _work("backward"))
        return y


def _optimizer(model, kind=torch.optim.SGD, **options):
    optimizer = kind(model.parameters(), lr=0.01, **options)
    optimizer.register_step_pre_hook(lambda *_: _work("optimizer"))
    return optimizer


def _loader(batches, workers=0):
    data = TensorDataset(torch.randn(batches * BATCH, WIDTH))
    return DataLoader(data, BATCH, num_workers=workers, multiprocessing_context="fork" if workers else None)


def _loss(model, batch=None):
    x = torch.ones(BATCH, WIDTH, device=device) if batch is None else batch[0].to(device)
    return model(x).square().mean()


def _train(model, optimizer, batches):
    for batch in batches:
        optimizer.zero_grad()
        _loss(model, batch).backward()
        optimizer.step()
        _stepped()


def accumulation():
    """Three epochs of four steps with three batches each, from forked workers, and an evaluation after each epoch."""
    model = _Model()
    optimizer = _optimizer(model, torch.optim.AdamW)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5)
    training = _loader(12, workers=2)
    validation = _loader(3)
    for _ in range(3):
        model.train()
        for index, batch in enumerate(training):
            loss = _loss(model, batch)
            loss.backward()
            if index % 3 == 2:
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                _work("step")
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                loss.item()
                _work("step")
                _stepped()
        model.eval()
        for batch in validation:
            with torch.no_grad():
                _loss(model, batch)


def fetching_ahead():
    """As in the Trainer of transformers: a step fetches all its batches, one ahead, and only then calls train."""
    model = _Model()
    optimizer = _optimizer(model)
    training = _loader(8)
    for _ in range(3):
        batches = iter(training)
        ahead = next(batches)
        for _ in range(4):
            fetched = [ahead, next(batches)]
            ahead = next(batches, None)
            for batch in fetched:
                model.train()
                _loss(model, batch).backward()
            optimizer.step()
            _stepped()
        model.eval()
        for batch in _loader(2):
            with torch.no_grad():
                _loss(model, batch)


def evaluation_without_eval():
    model = _Model()
    optimizer = _optimizer(model)
    validation = _loader(3)
    for _ in range(2):
        _train(model, optimizer, _loader(3))
        with torch.no_grad():
            for batch in validation:
                _loss(model, batch)


def no_loader():
    model = _Model()
    optimizer = _optimizer(model)
    for _ in range(2):
        model.train()
        for _ in range(4):
            for _ in range(2):
                _loss(model).backward()
            optimizer.step()
            _stepped()
        model.eval()
        with torch.no_grad():
            _loss(model)


def frozen_part():
    """A call of eval in each step, and batches that are fetched without gradients, are no evaluation."""
    model = _Model()
    teacher = nn.Identity()
    optimizer = _optimizer(model)
    batches = iter(_loader(6))
    for _ in range(6):
        with torch.no_grad():
            batch = next(batches)
        teacher.eval()
        _train(model, optimizer, [batch])


def slow_data():
    def collate(_):
        time.sleep(0.02)
        _work("data")

    model = _Model()
    _train(model, _optimizer(model), DataLoader(range(5), collate_fn=collate))


def _gan(batches, critic_steps):
    generator = _Model()
    critic = _Model()
    generator_optimizer = _optimizer(generator)
    critic_optimizer = _optimizer(critic)
    for index, batch in enumerate(batches):
        _loss(critic, batch).backward()
        _loss(critic).backward()
        critic_optimizer.step()
        if index % critic_steps == critic_steps - 1:
            _loss(nn.Sequential(generator, critic)).backward()
            generator_optimizer.step()
        _stepped()


def gan():
    _gan(_loader(6), 1)


def gan_with_no_loader():
    _gan([None] * 6, 1)


def uneven_gan():
    _gan(_loader(9), 3)


def unused_optimizer():
    model = _Model()
    optimizers = _optimizer(model), _optimizer(model)
    _train(model, optimizers[1], _loader(5))


def wrapped_optimizer():
    class Lookahead(torch.optim.Optimizer):
        def __init__(self, inner):
            super().__init__(inner.param_groups, {})
            self.inner = inner

        def step(self, closure=None):
            self.inner.step(closure)
            _work("optimizer")

    model = _Model()
    _train(model, Lookahead(_optimizer(model)), _loader(5))


def optimizers_in_backward():
    model = _Model()
    optimizers = {weight: torch.optim.SGD([weight], lr=0.01) for weight in model.parameters()}
    for weight in optimizers:
        weight.register_post_accumulate_grad_hook(lambda weight: optimizers[weight].step())
    for batch in _loader(5):
        _loss(model, batch).backward()
        _stepped()


def scaler():
    """The scaler leaves out the first and the fourth of six updates."""
    model = _Model()
    optimizer = _optimizer(model)
    scaler = torch.amp.GradScaler(device, init_scale=2.0)
    for batch in _loader(6):
        optimizer.zero_grad()
        loss = _loss(model, batch) * (float("inf") if step in (1, 4) else 1)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        _stepped()


def closure():
    model = _Model()
    optimizer = _optimizer(model, torch.optim.LBFGS, max_iter=3)

    def compute():
        optimizer.zero_grad()
        loss = _loss(model)
        loss.backward()
        return loss

    for _ in range(4):
        optimizer.step(compute)
        _stepped()


def closure_called_plainly():
    class Descent(torch.optim.Optimizer):
        def __init__(self, parameters, lr):
            super().__init__(parameters, {"lr": lr})

        def step(self, closure):
            assert closure is compute
            closure()
            _work("optimizer")

    def compute():
        _loss(model).backward()

    model = _Model()
    optimizer = Descent(model.parameters(), lr=0.01)
    for _ in range(4):
        optimizer.step(compute)
        _stepped()


def ranges():
    model = _Model()
    optimizer = _optimizer(model)
    batches = iter(_loader(4))
    for _ in range(4):
        with record_function("iteration"):
            loss = _loss(model, next(batches))
            with record_function("penalty"):
                _work("penalty")
                loss = loss + model.weight.abs().sum()
            with record_function("gradients"):
                loss.backward()
            optimizer.step()
        _stepped()


def thread():
    model = _Model()
    optimizer = _optimizer(model)
    trainer = threading.Thread(target=lambda: _train(model, optimizer, (b for _, b in zip(range(4), _loader(9)))))
    trainer.start()
    trainer.join()


def never_trains():
    model = _Model()
    _optimizer(model)
    for batch in _loader(3):
        with torch.no_grad():
            _loss(model, batch)


def compiled():
    """One function holds the whole step."""
    model = nn.Linear(WIDTH, WIDTH, device=device)
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile(backend="aot_eager")
    def train(x):
        with record_function("inside"):
            loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    for batch in _loader(5):
        train(batch[0].to(device))
        _stepped()


def graph():
    """Three steps warm up, one is captured and so does not run, and five are replayed."""
    model = _Model()
    optimizer = _optimizer(model)
    x = torch.ones(BATCH, WIDTH, device=device)
    if device == "cuda":
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        torch.cuda.set_stream(side)
    _train(model, optimizer, [[x]] * 3)
    optimizer.zero_grad()
    captured = torch.cuda.CUDAGraph()
    captured.capture_begin()
    _loss(model, [x]).backward()
    optimizer.step()
    captured.capture_end()
    for _ in range(5):
        captured.replay()
        _stepped()


def _rank(path):
    rank = int(os.environ["RANK"])
    ranks = int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", store=dist.FileStore(path, ranks), rank=rank, world_size=ranks)
    model = nn.parallel.DistributedDataParallel(_Model())
    optimizer = _optimizer(model)
    batches = iter(_loader(10))
    for _ in range(5):
        with model.no_sync():
            _loss(model, next(batches)).backward()
        _loss(model, next(batches)).backward()
        optimizer.step()
        _stepped()
    dist.barrier()


def _run(name, variables, function, *arguments):
    os.environ.update(variables)
    _work("setup")
    function(*arguments)
    if device == "cuda":
        torch.cuda.synchronize()
    sys.stdout.write(json.dumps({"loop": name, "pid": os.getpid(), "steps": step - 1}) + "\n")
    sys.stdout.flush()


def main(loops):
    """Runs each of the functions in a dict. The name ddp stands for two ranks."""
    fork = multiprocessing.get_context("fork")
    for name, function in loops.items():
        with tempfile.TemporaryDirectory() as folder:
            calls = [({}, function)]
            if name == "ddp":
                job = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
                calls = [({**job, "RANK": rank}, _rank, f"{folder}/store") for rank in ("0", "1")]
            processes = [fork.Process(target=_run, args=(name, *call)) for call in calls]
            for process in processes:
                process.start()
            for process in processes:
                process.join()
                assert process.exitcode == 0, name


if __name__ == "__main__":
    device = sys.argv[1]
    main({name: globals().get(name) for name in sys.argv[2:]})
