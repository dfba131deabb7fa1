"""Times Stagecoach and every mode of PyTorch in turn, on the same work and the same two cores."""

import argparse
import importlib.metadata
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import ours
import startup
from layouts import CORES, OTHERS, PIPELINE
from machine import Peak, keep_to_cores
from race import COLUMNS, Contender, PeerError, make_parser, measure_ours, measure_peer, run_round
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options
from workloads import WORKLOADS, Workload

MODES = ("single", "ddp", "fsdp", "gpipe", "1f1b", "interleaved", "zbv")
SCHEDULES = ("gpipe", "1f1b", "interleaved", "zb1p", "zbv")


@dataclass(frozen=True)
class Heat:
    """How a workload's race is kept short, unless --full."""

    untimed_steps: int
    our_steps: int
    peer_steps: int
    peer_finalists: int


HEATS = {
    "tiny": Heat(3, 30, 7, 2),
    "small": Heat(2, 5, 2, 2),
    "gpt2": Heat(1, 2, 1, 1),
}

TARGET_RATIOS = {"tiny": 2.0, "small": 1.2, "gpt2": 1.4}


def fastest(contenders: list[Contender]) -> Contender:
    return max(contenders, key=Contender.speed)


@dataclass
class Field:
    """All who train one workload. Our layouts that turn out to be the same are one contender."""

    name: str
    peer_workload: Workload
    planned: Contender
    layouts: list[Contender]  # all of ours
    peers: list[Contender]
    failures: list[str]  # the names of those that did not run

    def leanest_peer(self) -> Contender:
        return min(self.peers, key=Contender.resident_bytes)


def enter_layout(layouts: dict[str, Contender], workload: Workload, options: Options) -> Contender:
    name = ours.name_layout(workload, options)
    return layouts.setdefault(name, Contender(name, partial(measure_ours, workload, options)))


def make_field(name: str, full: bool) -> Field:
    own = theirs = WORKLOADS[name]
    if not full:
        heat = HEATS[name]
        own = replace(own, warmup_steps=heat.untimed_steps, timed_steps=heat.our_steps)
        theirs = replace(own, timed_steps=heat.peer_steps)
    layouts: dict[str, Contender] = {}
    enter = partial(enter_layout, layouts, own)
    planned = enter({})
    planned.name += " (the planner's pick)"
    for schedule in SCHEDULES if full else ():
        enter({**PIPELINE, "schedule": schedule})
    for layout in (PIPELINE, *OTHERS):
        enter(layout)
    return Field(name, theirs, planned, list(layouts.values()), [], [])


def finalists(field: Field) -> list[Contender]:
    """The planner's pick, and the leaders so far. So a lucky run is soon repeated."""
    ranking = sorted(field.peers, key=Contender.speed, reverse=True)
    named = [field.planned, fastest(field.layouts)]
    return ranking[: HEATS[field.name].peer_finalists] + [c for c in field.layouts if c in named]


def enter_peer(field: Field, mode: str, *flags: str) -> Contender | None:
    """Give a mode its first run. If that fails, the race goes on without it."""
    words = ["PyTorch", importlib.metadata.version("torch"), mode, *flags]
    measure = partial(measure_peer, field.name, field.peer_workload, mode, *flags)
    peer = Contender(" ".join(words), measure)
    try:
        run_round(field.name, [peer], 0)
    except PeerError as error:
        print(error, file=sys.stderr)
        field.failures.append(peer.name)
        return None
    field.peers.append(peer)
    return peer


def run_heat(field: Field, options: argparse.Namespace) -> None:
    modes = {peer: mode for mode in MODES if (peer := enter_peer(field, mode))}
    if not modes:
        raise SystemExit("PyTorch ran in none of its modes")
    run_round(field.name, field.layouts, 0)
    best = fastest(field.peers)
    for peer, mode in modes.items():
        if options.full or (options.compile and peer is best):
            enter_peer(field, mode, "--compile")


def race(fields: list[Field], options: argparse.Namespace, deadline: float, peak: Peak) -> None:
    """Everybody runs in round 1. A later one is left out where it would end past the deadline."""
    for field in fields:
        peak.measure()
        run_heat(field, options)
    for index in range(1, options.rounds):
        for field in reversed(fields):  # the longest first, while it still fits
            contenders = field.peers + field.layouts if options.full else finalists(field)
            seconds = sum(contender.last_seconds for contender in contenders)
            if options.full or time.monotonic() + seconds < deadline:
                run_round(field.name, contenders, index)
        peak.measure()


def list_rows(field: Field, peak: Peak) -> list[list[str]]:
    flops_per_token = sum(WORKLOADS[field.name].unit_flops())
    baseline = fastest(field.peers).speed()
    rows = []
    for contender in field.layouts + sorted(field.peers, key=Contender.speed, reverse=True):
        *cells, memory = contender.cells(baseline)
        share = f"{contender.speed() * flops_per_token / peak.flops:.0%}"
        rows.append([field.name, *cells, share, memory])
    return rows


def list_targets(field: Field) -> list[Target]:
    ratio, wanted = field.planned.speed() / fastest(field.peers).speed(), TARGET_RATIOS[field.name]
    claim = f"{ratio:.2f} times PyTorch's fastest mode, of {wanted} wanted"
    targets = [Target(f"{field.name}: {claim}", ratio >= wanted)]
    targets += [Target(f"{field.name}: {name} did not run", False) for name in field.failures]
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
    parser.add_argument(
        "--compile",
        action="store_true",
        help="also the fastest mode under torch.compile, which takes minutes",
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=14,
        help="by which every round but the first has to end, unless --full",
    )
    parser.set_defaults(rounds=4)
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    keep_to_cores(CORES)
    with tempfile.TemporaryDirectory() as folder:
        peak = Peak(CORES, Path(folder))
        first_step = startup.time_tiny()
        fields = [make_field(name, options.full) for name in options.workloads]
        race(fields, options, deadline, peak)

    print(f"The peak of {CORES} cores is {peak.flops / 1e9:,.0f} GFLOP/s.\n")
    columns = [*COLUMNS[:-1], "of peak", COLUMNS[-1]]
    print_table(columns, [row for field in fields for row in list_rows(field, peak)])
    if not (options.compile or options.full):
        print("torch.compile was not tried; --compile adds it")
    targets = [target for field in fields for target in list_targets(field)]
    return print_targets([*targets, first_step])


if __name__ == "__main__":
    sys.exit(main())
