"""Times Stagecoach and every mode of PyTorch in turn, on the same work and the same two cores."""

import importlib.metadata
import os
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import ours
import startup
from machine import Peak, keep_to_cores
from race import COLUMNS, Contender, make_parser, measure_ours, measure_peer, run_round
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options
from workloads import WORKLOADS, Workload

CORES = 2
MODES = ("single", "ddp", "fsdp", "gpipe", "1f1b", "interleaved", "zbv")
SCHEDULES = ("gpipe", "1f1b", "interleaved", "zb1p", "zbv")
OTHER_LAYOUTS: tuple[Options, ...] = ({"pp": 1, "dp": 1, "threads": 2}, {"dp": 2, "threads": 1})

# Untimed and timed steps of a run of PyTorch, unless --full. Ours are quicker, so we time more.
SHORT_RUNS = {"tiny": (3, 10), "small": (1, 3), "gpt2": (1, 1)}
MORE_STEPS = 3
CLOSE_SECOND = 0.9  # a mode that comes this near to the fastest in round 1 stays in the race

TARGET_RATIOS = {"tiny": 2.0, "small": 1.2, "gpt2": 1.4}
TARGET_SPEEDUPS = {"small": 1.9}  # of --pp 2 over one core
TARGET_PIPELINE_SHARE = 0.95  # of our fastest layout's speed


def fastest(contenders: list[Contender]) -> Contender:
    return max(contenders, key=Contender.speed)


@dataclass
class Field:
    """All who train one workload. Our layouts that turn out to be the same are one contender."""

    name: str
    planned: Contender
    pipelines: list[Contender]
    one_core: Contender
    layouts: list[Contender]  # all of ours
    peers: list[Contender]

    def leanest_peer(self) -> Contender:
        return min(self.peers, key=Contender.resident_bytes)


def enter_layout(layouts: dict[str, Contender], workload: Workload, options: Options) -> Contender:
    plan = ours.plan(workload, options)
    words = [f"--{key} {plan[key]}" for key in ("pp", "dp", "threads") if plan[key] > 1]
    words += [f"--schedule {plan['schedule']}"] if plan["pp"] > 1 else []
    words += [f"--shard {plan['shard']}"] if plan["dp"] > 1 else []
    name = f"stagecoach {' '.join(words) or 'on one core'}"
    return layouts.setdefault(name, Contender(name, partial(measure_ours, workload, options)))


def make_peer(name: str, workload: Workload, mode: str, *flags: str) -> Contender:
    words = ["PyTorch", importlib.metadata.version("torch"), mode, *flags]
    return Contender(" ".join(words), partial(measure_peer, name, workload, mode, *flags))


def make_field(name: str, workload: Workload, full: bool) -> Field:
    layouts: dict[str, Contender] = {}
    longer = replace(workload, timed_steps=MORE_STEPS * workload.timed_steps)
    enter = partial(enter_layout, layouts, longer)
    planned = enter({})
    planned.name += " (the planner's pick)"
    pipeline = {"pp": CORES, "threads": 1}
    pipelines = [enter(pipeline)]
    pipelines += [enter({**pipeline, "schedule": schedule}) for schedule in SCHEDULES if full]
    for layout in OTHER_LAYOUTS:
        enter(layout)
    one_core = enter_layout(layouts, workload, {"pp": 1, "dp": 1, "threads": 1})
    peers = [make_peer(name, workload, mode) for mode in MODES]
    return Field(name, planned, pipelines, one_core, list(layouts.values()), peers)


def race(name: str, rounds: int, full: bool, peak: Peak) -> Field:
    """Everybody runs in round 1. Unless `full`, only the best of PyTorch run again."""
    workload = WORKLOADS[name]
    if not full:
        untimed, timed = SHORT_RUNS[name]
        workload = replace(workload, warmup_steps=untimed, timed_steps=timed)
    field = make_field(name, workload, full)
    peak.measure()
    run_round(name, field.layouts + field.peers, 0)
    modes = MODES if full else [MODES[field.peers.index(fastest(field.peers))]]
    compiled = [make_peer(name, workload, mode, "--compile") for mode in modes]
    run_round(name, compiled, 0)
    field.peers += compiled

    first, second, *_ = ranking = sorted(field.peers, key=Contender.speed, reverse=True)
    if not full:
        ranking = [first, second] if second.speed() >= CLOSE_SECOND * first.speed() else [first]
    needs_one_core = full or name in TARGET_SPEEDUPS
    layouts = [layout for layout in field.layouts if needs_one_core or layout is not field.one_core]
    for index in range(1, rounds):
        peak.measure()
        run_round(name, layouts + ranking, index)
    return field


def list_rows(field: Field, peak: Peak) -> list[list[str]]:
    flops_per_token = sum(WORKLOADS[field.name].unit_flops())
    baseline = fastest(field.peers).speed()
    rows = []
    for contender in field.layouts + sorted(field.peers, key=Contender.speed, reverse=True):
        most = peak.flops / (CORES if contender is field.one_core else 1)
        *cells, memory = contender.cells(baseline)
        share = f"{contender.speed() * flops_per_token / most:.0%}"
        rows.append([field.name, *cells, share, memory])
    return rows


def list_targets(field: Field) -> list[Target]:
    def at_least(value: float, wanted: float, words: str) -> Target:
        return Target(f"{field.name}: {words.format(value)}, of {wanted} wanted", value >= wanted)

    pipeline = fastest(field.pipelines).speed()
    ratio = field.planned.speed() / fastest(field.peers).speed()
    share = pipeline / fastest(field.layouts).speed()
    targets = [
        at_least(ratio, TARGET_RATIOS[field.name], "{:.2f} times PyTorch's fastest mode"),
        at_least(share, TARGET_PIPELINE_SHARE, "--pp 2 has {:.3f} of our fastest layout's speed"),
    ]
    if wanted := TARGET_SPEEDUPS.get(field.name):
        speedup = pipeline / field.one_core.speed()
        targets.append(at_least(speedup, wanted, "--pp 2 is {:.2f} times one core"))
    own, theirs = field.planned.resident_bytes(), field.leanest_peer().resident_bytes()
    claim = f"{own / MIB:,.0f} MiB at the peak, where PyTorch's leanest has {theirs / MIB:,.0f}"
    return [*targets, Target(f"{field.name}: {claim}", own < theirs)]


def main() -> int:
    parser = make_parser("speed", __doc__, list(WORKLOADS))
    parser.add_argument(
        "--full",
        action="store_true",
        help="longer runs of every schedule, and of every mode with and without torch.compile, "
        "in every round",
    )
    options = parser.parse_args()
    keep_to_cores(CORES)
    with tempfile.TemporaryDirectory() as folder:
        # Without its bytecode, PyTorch takes several seconds longer to start each time.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        peak = Peak(CORES, Path(folder))
        first_step = startup.time_tiny()
        fields = [race(name, options.rounds, options.full, peak) for name in options.workloads]

    print(f"The peak of {CORES} cores is {peak.flops / 1e9:,.0f} GFLOP/s.\n")
    columns = [*COLUMNS[:-1], "of peak", COLUMNS[-1]]
    print_table(columns, [row for field in fields for row in list_rows(field, peak)])
    targets = [target for field in fields for target in list_targets(field)]
    return print_targets([*targets, first_step])


if __name__ == "__main__":
    sys.exit(main())
