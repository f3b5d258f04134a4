"""Records the versions of planted_versions.py, with stacks: compared.py OTELGPU FOLDER.

Each run leaves NAME.otelgpu and NAME.log in the folder, and prints a line of JSON with what the program measured.
The unchanged runs differ in their length and in their mix of requests.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

from planted import Case, Recorder

# An optimizer imports torch._dynamo, which takes seconds.
MODULES = ["planted_versions", "torch._dynamo"]

# Each run's name, version and number of requests.
RUNS = [
    ("unchanged-0", "unchanged", 80),
    ("unchanged-1", "unchanged", 81),
    ("wide_layer", "wide_layer", 60),
    ("unchanged-2", "unchanged", 60),
    ("unchanged-3", "unchanged", 75),
    ("tenth_more", "tenth_more", 80),
    ("unchanged-4", "unchanged", 100),
    ("unfused", "unfused", 60),
    ("unchanged-5", "unchanged", 70),
    ("slow_loader", "slow_loader", 60),
    ("unchanged-6", "unchanged", 91),
]


class StackRecorder(Recorder):
    def variables(self, mode: str) -> dict[str, str]:
        return {**super().variables(mode), "OTELGPU_STACKS": "true"}


def main(otelgpu: str, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        recorder = StackRecorder(os.path.abspath(otelgpu), Path(folder).resolve(), Path(scratch), MODULES)
        for name, version, count in RUNS:
            measured = recorder.measure(name, "always", Case("versions", version, finding="", count=count))
            print(json.dumps({"name": name, **measured}), flush=True)
        for worker in recorder.workers.values():
            worker.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
