"""One of two ranks of torchrun that train on one GPU. Usage: straggler.py LATE_RANK DELAY_MS [cpu]

NCCL refuses two ranks on one GPU of one host, so they pose as two hosts that talk over loopback. They take turns on the
GPU, which makes them uneven by a few milliseconds. Both therefore also sleep in each step, for far longer than that.
"""

import os
import sys
import time

rank = int(os.environ["RANK"])
os.environ.update(
    NCCL_HOSTID=f"host{rank}",
    NCCL_SOCKET_IFNAME="lo",
    GLOO_SOCKET_IFNAME="lo",
    NCCL_IB_DISABLE="1",
    NCCL_P2P_DISABLE="1",
    NCCL_SHM_DISABLE="1",
)

import torch  # noqa: E402

STEPS = 25
COMMON_SLEEP = 0.15

delay = int(sys.argv[2]) / 1000 if rank == int(sys.argv[1]) else 0
on_gpu = sys.argv[3:] != ["cpu"]
device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
torch.distributed.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
layers = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4)))
model = torch.nn.parallel.DistributedDataParallel(layers.to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
inputs = torch.ones(64, 256, device=device)
for _ in range(STEPS):
    time.sleep(COMMON_SLEEP + delay)
    model(inputs).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if on_gpu:
        torch.cuda.synchronize()
torch.distributed.destroy_process_group()
