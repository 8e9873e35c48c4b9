"""What the CPU is, and which of the instruction sets that matter here it has."""

import os
from pathlib import Path

_FIRST_CPU = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
_FACTS = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in _FIRST_CPU.splitlines())}
_FLAGS = set(_FACTS.get("flags", "").split())

CORES = len(os.sched_getaffinity(0))
HAS_AVX512 = "avx512f" in _FLAGS
HAS_BFLOAT16 = bool({"avx512_bf16", "amx_bf16"} & _FLAGS)


def description() -> str:
    names = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_bf16": "AVX-512 bfloat16", "amx_bf16": "AMX"}
    sets = ", ".join(name for flag, name in names.items() if flag in _FLAGS) or "no AVX2"
    cores = f"{CORES} core{'s' if CORES > 1 else ''}"
    return f"{cores} of {_FACTS.get('model name')} (family {_FACTS.get('cpu family')}; {sets})"
