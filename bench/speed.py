"""Times Stagecoach and the modes of PyTorch or TRL in turn, on the same work and two cores."""

import argparse
import itertools
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import chat_workload
import stagecoach_command
import startup
from chat_workload import LORA_RANKS, ChatWorkload
from contenders import FineTuning, Lineup, Pretraining, Settings, rank_by_speed
from layouts import CORES
from machine import Peak, keep_to_cores
from race import COLUMNS, make_parser, run_round
from report import MIB, Target, print_table, print_targets
from workloads import WORKLOADS

LEAST_RUNS = 3  # of each finalist


@dataclass(frozen=True)
class Goal:
    ratio: float  # to the peer's fastest mode
    share: float | None = None  # of the cores' peak, which does as well


GOALS = {
    "tiny": Goal(3.0, 0.70),
    "small": Goal(1.55, 0.85),
    "gpt2": Goal(1.8, 0.85),
    "chat": Goal(1.7),
    "chat-lora": Goal(1.9),
}
BF16_GOAL = Goal(1.0)


def race(lineups: list[Lineup], rounds: int, deadline: float, peak: Peak) -> None:
    """Rounds go on until every finalist has had its runs, even one that took the lead late. Any
    further round is left out where it would end past the deadline."""
    for lineup in lineups:
        peak.measure()
        lineup.run_first_round()
    for index in itertools.count(1):
        ran = False
        for lineup in reversed(lineups):  # the longest first, while it still fits
            finalists = lineup.finalists()
            needed = min(len(each.samples) for each in finalists) < min(rounds, LEAST_RUNS)
            seconds = sum(each.last_seconds for each in finalists)
            if needed or (index < rounds and time.monotonic() + seconds < deadline):
                run_round(lineup.name, finalists, index)
                ran = True
        if not ran:
            return
        peak.measure()


def list_rows(lineup: Lineup, peak: Peak) -> list[list[str]]:
    rows = []
    for contender in lineup.ours + rank_by_speed(lineup.peers) + rank_by_speed(lineup.trials):
        *cells, memory = contender.cells(lineup.fastest_peer().speed())
        share = f"{contender.speed() * lineup.flops_per_token / peak.flops:.0%}"
        rows.append([lineup.name, *cells, share, memory, str(len(contender.samples))])
    return rows


def list_targets(lineup: Lineup, peak: Peak) -> list[Target]:
    ours, fastest, leanest = lineup.ours[0], lineup.fastest_peer(), lineup.leanest_peer()
    goal = BF16_GOAL if lineup.settings.bf16 else GOALS[lineup.name]
    ratio, peer = ours.speed() / fastest.speed(), lineup.peer_name
    speed = f"{ratio:.2f} times {peer}'s fastest mode, of {goal.ratio} wanted"
    fast_enough = ratio >= goal.ratio
    if goal.share:
        share = ours.speed() * lineup.flops_per_token / peak.flops
        speed += f"; or {share:.1%} of the peak, of {goal.share:.0%}"
        fast_enough |= share >= goal.share
    own, least, theirs = (each.resident_bytes() / MIB for each in (ours, leanest, fastest))
    memory = f"{own:,.0f} MiB at the peak, where {peer}'s leanest mode has {least:,.0f}"
    runs = len(ours.samples), len(fastest.samples)
    count = f"{runs[0]} timed runs of ours and {runs[1]} of {peer}'s fastest mode"
    claims = {
        speed: fast_enough,
        f"{memory} and its fastest {theirs:,.0f}": own < least,
        f"{count}, of {LEAST_RUNS} wanted": min(runs) >= LEAST_RUNS,
        **{f"{name} did not run": False for name in lineup.failures},
    }
    return [Target(f"{lineup.name}: {claim}", met) for claim, met in claims.items()]


def parse_options() -> argparse.Namespace:
    parser = make_parser("speed", __doc__, [], choices=list(GOALS))
    add = parser.add_argument
    add("--corpus", type=Path, help="a UTF-8 text, from which the records of chat are cut")
    add("--model", default=chat_workload.MODEL, help="the Llama of chat: a hub name or a folder")
    add("--precision", choices=["fp32", "bf16"], default="fp32", help="bf16 is the peers' autocast")
    add(
        "--full",
        action="store_true",
        help="longer runs of every schedule, of more of TRL's modes, and of every mode of "
        "PyTorch with and without torch.compile, in every round",
    )
    add(
        "--compile",
        action="store_true",
        help="also PyTorch's fastest mode under torch.compile, which takes minutes",
    )
    add(
        "--minutes",
        type=float,
        default=20,
        help=f"by which any round beyond the finalists' {LEAST_RUNS} has to end, unless --full",
    )
    parser.set_defaults(rounds=4)
    options = parser.parse_args()
    options.workloads = options.workloads or list(GOALS if options.corpus else WORKLOADS)
    if options.corpus and not options.corpus.is_file():
        parser.error(f"--corpus: {options.corpus} is not a file")
    if not options.corpus and LORA_RANKS.keys() & options.workloads:
        parser.error("chat and chat-lora need --corpus")
    return options


def make_lineup(name: str, options: argparse.Namespace, folder: Path) -> Lineup:
    settings = Settings(options.precision == "bf16", options.full, options.compile)
    if name in WORKLOADS:
        return Pretraining(name, settings)
    model, data = Path(options.model), folder / "chat.jsonl"
    if not model.is_dir():
        model = stagecoach_command.download(options.model)
    chat_workload.write_records(options.corpus, data)
    return FineTuning(name, settings, ChatWorkload(model, data, LORA_RANKS[name]))


def main() -> int:
    options = parse_options()
    began = time.monotonic()
    deadline = float("inf") if options.full else began + 60 * options.minutes
    keep_to_cores(CORES)
    with tempfile.TemporaryDirectory() as folder:
        peak = Peak(CORES, Path(folder))
        first_step = [startup.time_tiny()] if "tiny" in options.workloads else []
        lineups = [make_lineup(name, options, Path(folder)) for name in options.workloads]
        race(lineups, options.rounds, deadline, peak)

    print(f"This race, in {options.precision}, took {(time.monotonic() - began) / 60:.1f} minutes.")
    print(f"The peak of {CORES} cores is {peak.flops / 1e9:,.0f} GFLOP/s in fp32.\n")
    columns = [*COLUMNS[:-1], "of peak", COLUMNS[-1], "runs"]
    print_table(columns, [row for lineup in lineups for row in list_rows(lineup, peak)])
    if WORKLOADS.keys() & options.workloads and not (options.compile or options.full):
        print("torch.compile was not tried; --compile adds it")
    if not options.corpus:
        print("chat and chat-lora were left out; --corpus adds them")
    targets = [target for lineup in lineups for target in list_targets(lineup, peak)]
    return print_targets([*targets, *first_step])


if __name__ == "__main__":
    sys.exit(main())
