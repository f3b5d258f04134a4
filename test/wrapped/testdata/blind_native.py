"""Builds blind.cu when it is imported, and runs its programs. BLIND_INCLUDE is the folder of otelgpu.h."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FOLDER = tempfile.TemporaryDirectory()
PROGRAM = Path(FOLDER.name, "blind")
COMPILER = ["nvcc", "-arch=native", "-std=c++17", "-I" + os.environ["BLIND_INCLUDE"]]
subprocess.check_call([*COMPILER, "-o", PROGRAM, Path(__file__).with_name("blind.cu"), "-ldl"], stdout=sys.stderr)


def run(order: dict[str, Any]) -> dict[str, Any]:
    command = [PROGRAM, order["program"], order["fault"], str(order["count"])]
    return {"total_ns": int(subprocess.check_output(command, timeout=10))}
