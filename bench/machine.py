"""The cores that a benchmark runs on, and the most arithmetic that they can do."""

import os
import subprocess
from pathlib import Path

from stagecoach_command import run_program

PEAK_SOURCE = Path(__file__).with_name("peak.c")


def keep_to_cores(count: int) -> None:
    """Bind this process, and all that it starts, to one hardware thread in each of some cores."""
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(by_core) < count:
        raise SystemExit(f"This benchmark needs {count} cores, but may use only {len(by_core)}")
    os.sched_setaffinity(0, list(by_core.values())[:count])


class Peak:
    """The best FLOP/s in float32 that some cores have shown, in all measurements so far."""

    def __init__(self, cores: int, folder: Path) -> None:
        self.cores = cores
        self.flops = 0.0
        self.program = str(folder / "peak")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *flags, PEAK_SOURCE, "-o", self.program, "-lm"], check=True)

    def measure(self) -> None:
        self.flops = max(self.flops, run_program([self.program, str(self.cores)]).report["flops"])
