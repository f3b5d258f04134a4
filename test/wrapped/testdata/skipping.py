"""Two NCCL ranks of torchrun on one GPU, posing as two hosts. Rank 1 stays out of the last all-reduce until the file
exists that the argument names."""

import os
import signal
import sys
import time

# torchrun gives each rank a session of its own, so a test that fails does not kill it. It must not spin for good.
signal.alarm(150)

rank = int(os.environ["RANK"])
os.environ.update(
    NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_P2P_DISABLE="1", NCCL_SHM_DISABLE="1"
)

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
values = torch.ones(1024, device="cuda")
with torch.cuda.nvtx.range("exchange"):
    for _ in range(4):
        dist.all_reduce(values)
    torch.cuda.synchronize()
    while rank == 1 and not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
    dist.all_reduce(values)
    assert values[0].item() == 2**5
dist.destroy_process_group()
