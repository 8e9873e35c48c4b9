"""The peak memory of a process and all its descendants, a page that they share counting once."""

import contextlib
import os
import time
from collections import defaultdict
from pathlib import Path

PAGE = os.sysconf("SC_PAGE_SIZE")
# The part of one core that exact readings may take, and the least time between two.
BUDGET = 0.005
LEAST_SECONDS = 0.25


def family_of(root: int) -> list[int]:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # it has just ended
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(int(stat.parent.name))
    family = [root]
    for pid in family:
        family += children[pid]
    return family


def proportional_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def anonymous_bytes(pid: int) -> int:
    _, resident, file_backed, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    return (resident - file_backed) * PAGE


class PeakMemory:
    """An exact reading walks every page table, so between two only the cheap anonymous counters are followed."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.bytes = 0
        self.offsets: dict[int, int] = {}  # by process: what the last exact reading added to its anonymous memory
        self.exact_due = 0.0

    def read_exactly(self) -> None:
        start = time.thread_time()
        self.offsets = {}
        for pid in family_of(self.root):
            with contextlib.suppress(OSError):
                # Memory may come or go during the walk. The larger counter keeps that from being counted twice.
                before, exact, after = anonymous_bytes(pid), proportional_bytes(pid), anonymous_bytes(pid)
                self.offsets[pid] = exact - max(before, after)
        self.exact_due = time.monotonic() + max(LEAST_SECONDS, (time.thread_time() - start) / BUDGET)

    def sample(self) -> None:
        if time.monotonic() >= self.exact_due:
            self.read_exactly()
        total = 0
        for pid, offset in self.offsets.items():
            with contextlib.suppress(OSError):
                total += max(0, anonymous_bytes(pid) + offset)
        self.bytes = max(self.bytes, total)
