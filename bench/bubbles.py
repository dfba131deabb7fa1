"""Runs every schedule on stages that sleep, audits each trace, and holds it against theory."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from report import Target, print_table, print_targets
from stagecoach_command import COMMAND, run_program

TOLERANCE = 0.03

# A rank's idle time by the count of ranks, where F, I and W each cost 1 and the micro-batches are
# two or more times the ranks.
IDLE: dict[str, Callable[[int], float]] = {
    "gpipe": lambda p: 3 * (p - 1),
    "1f1b": lambda p: 3 * (p - 1),
    "interleaved": lambda p: 3 * (p - 1) / 2,
    "zb1p": lambda p: p - 1,
    "zbv": lambda p: (p - 1) / 2,
    "vhalf": lambda p: max(0.5, (3 * p - 7 + p % 2) / 2),
}

COLUMNS = [
    *("schedule", "ranks", "stages", "micro-batches"),
    *("bubble in theory", "simulated", "measured"),
    *("simulated step", "measured", "error", "violations"),
]


@dataclass(frozen=True)
class Trial:
    schedule: str
    ranks: int
    stages: int
    micro_batches: int
    simulated_bubble: float
    measured_bubble: float
    simulated_seconds: float
    measured_seconds: float
    violations: int

    def bubble_in_theory(self) -> float:
        idle = IDLE[self.schedule](self.ranks)
        return idle / (3 * self.micro_batches + idle)

    def error(self) -> float:
        return self.measured_seconds / self.simulated_seconds - 1

    def cells(self) -> list[str]:
        bubbles = self.bubble_in_theory(), self.simulated_bubble, self.measured_bubble
        return [
            *map(str, (self.schedule, self.ranks, self.stages, self.micro_batches)),
            *(f"{bubble:.1%}" for bubble in bubbles),
            *(f"{seconds:.3f} s" for seconds in (self.simulated_seconds, self.measured_seconds)),
            f"{self.error():+.1%}",
            str(self.violations),
        ]


def try_schedule(schedule: str, ranks: int, micro_batches: int, steps: int, trace: Path) -> Trial:
    flags = [f"--pp={ranks}", f"--micro-batches={micro_batches}", f"--steps={steps}"]
    command = [str(COMMAND), "schedule", schedule, "--run", f"--trace={trace}", "--json", *flags]
    ran = run_program(command).report
    # Status 1 comes with the violations, which belong in the table.
    checked = subprocess.run(
        [COMMAND, "timeline", "check", trace, "--json"], stdout=subprocess.PIPE, check=False
    )
    if not checked.stdout:
        raise SystemExit(f"the audit of {schedule} ended with status {checked.returncode}")
    audit = json.loads(checked.stdout)
    for violation in audit["violations"]:
        print(f"{schedule}, rank {violation['rank']}: {violation['message']}", file=sys.stderr)
    return Trial(
        schedule=schedule,
        ranks=ranks,
        stages=ran["stages"],
        micro_batches=micro_batches,
        simulated_bubble=ran["bubble"],
        measured_bubble=audit["bubble"],
        simulated_seconds=ran["simulated_seconds"],
        measured_seconds=ran["measured_seconds"],
        violations=audit["violation_count"],
    )


def judge(trials: list[Trial]) -> list[Target]:
    violations = sum(trial.violations for trial in trials)
    error = max(abs(trial.error()) for trial in trials)
    gap = max(abs(trial.measured_bubble - trial.bubble_in_theory()) for trial in trials)
    strays = sum(abs(t.simulated_bubble - t.bubble_in_theory()) > 1e-9 for t in trials)
    return [
        Target(f"{violations} violations in {len(trials)} traces", violations == 0),
        Target(f"{strays} simulated bubbles differ from theory", strays == 0),
        Target(f"steps are within {error:.1%} of the simulator, of 3% allowed", error <= TOLERANCE),
        Target(f"bubbles are within {100 * gap:.1f} points of theory, of 3", gap <= TOLERANCE),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench bubbles", description=__doc__)
    parser.add_argument("--schedules", nargs="+", choices=IDLE, default=list(IDLE))
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 4, 6])
    parser.add_argument(
        "--multiples", nargs="+", type=int, default=[2, 3], help="micro-batches over ranks"
    )
    parser.add_argument("--steps", type=int, default=2, help="of which the fastest is timed")
    options = parser.parse_args()
    if min(options.ranks + options.multiples) < 2:
        parser.error("the formulas need --ranks and --multiples of at least 2")

    with tempfile.TemporaryDirectory() as folder:
        trials = [
            try_schedule(schedule, ranks, multiple * ranks, options.steps, Path(folder, "t.json"))
            for schedule in options.schedules
            for ranks in options.ranks
            for multiple in options.multiples
        ]
    print_table(COLUMNS, [trial.cells() for trial in trials])
    return print_targets(judge(trials))


if __name__ == "__main__":
    sys.exit(main())
