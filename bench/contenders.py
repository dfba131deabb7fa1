"""Who trains each workload of speed.py, and the first round, which finds the peer's best modes."""

import importlib.metadata
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial

import ours
from chat_workload import PACKED_LENGTH, PACKED_ROWS_A_STEP, RECORDS_A_STEP, ChatWorkload
from layouts import CORES, OTHERS, PIPELINE
from race import Contender, PeerError, ask_peer, measure_ours, measure_peer, run_round
from stagecoach_command import Options
from workloads import WORKLOADS


@dataclass(frozen=True)
class Settings:
    bf16: bool
    full: bool
    compile: bool

    def our_options(self) -> Options:
        return {"precision": "bf16"} if self.bf16 else {}

    def peer_flags(self) -> list[str]:
        return ["--autocast"] if self.bf16 else []


def rank_by_speed(contenders: list[Contender]) -> list[Contender]:
    return sorted(contenders, key=Contender.speed, reverse=True)


class Lineup(ABC):
    """All who train one workload."""

    peer_name: str
    flops_per_token: float

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self.ours: list[Contender] = []  # the first has the defaults, and is held to the targets
        self.peers: list[Contender] = []
        self.trials: list[Contender] = []  # of the peer, too short to stand for its speed
        self.failures: list[str] = []  # the names of those that did not run

    @abstractmethod
    def run_first_round(self) -> None: ...

    @abstractmethod
    def leaders(self) -> list[Contender]:
        """The finalists as things stand, so that a lucky run is soon repeated."""

    def finalists(self) -> list[Contender]:
        return self.peers + self.ours if self.settings.full else self.leaders()

    def fastest_peer(self) -> Contender:
        return max(self.peers, key=Contender.speed)

    def leanest_peer(self) -> Contender:
        return min(self.peers + self.trials, key=Contender.resident_bytes)

    def first_runs(self, peers: list[Contender]) -> list[Contender]:
        """Give those that ran. The race goes on without the others."""
        for peer in peers:
            try:
                run_round(self.name, [peer], 0)
            except PeerError as error:
                print(error, file=sys.stderr)
                self.failures.append(peer.name)
        return [peer for peer in peers if peer.samples]

    def require(self, peers: list[Contender]) -> list[Contender]:
        if not peers:
            raise SystemExit(f"{self.name}: {self.peer_name} ran in none of its modes")
        return peers


@dataclass(frozen=True)
class ShortRace:
    """How a workload's race is kept short, unless --full."""

    untimed_steps: int
    our_steps: int
    peer_steps: int
    peer_finalists: int


class Pretraining(Lineup):
    peer_name = "PyTorch"
    MODES = ("single", "ddp", "fsdp", "gpipe", "1f1b", "interleaved", "zbv")
    SCHEDULES = ("gpipe", "1f1b", "interleaved", "zb1p", "zbv")

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        own = self.peer_workload = WORKLOADS[name]
        self.flops_per_token = sum(own.unit_flops())
        if not settings.full:
            short = SHORT_RACES[name]
            own = replace(own, warmup_steps=short.untimed_steps, timed_steps=short.our_steps)
            self.peer_workload = replace(own, timed_steps=short.peer_steps)

        scheduled = [{**PIPELINE, "schedule": each} for each in self.SCHEDULES if settings.full]
        distinct: dict[str, Options] = {}  # layouts that turn out the same are one contender
        layouts: list[Options] = [{}, *scheduled, PIPELINE, *OTHERS]
        for layout in layouts:
            options = {**layout, **settings.our_options()}
            distinct.setdefault(ours.name_layout(own, options), options)
        self.ours = [Contender(n, partial(measure_ours, own, each)) for n, each in distinct.items()]
        self.ours[0].name += " (the planner's pick)"

    def peer(self, mode: str, *flags: str) -> Contender:
        words = [mode, *self.settings.peer_flags(), *flags]
        name = " ".join([self.peer_name, importlib.metadata.version("torch"), *words])
        return Contender(name, partial(measure_peer, self.name, self.peer_workload, *words))

    def run_first_round(self) -> None:
        modes = {self.peer(mode): mode for mode in self.MODES}
        self.peers = self.require(self.first_runs([*modes]))
        run_round(self.name, self.ours, 0)
        if self.settings.full or self.settings.compile:
            chosen = self.peers if self.settings.full else [self.fastest_peer()]
            self.peers += self.first_runs([self.peer(modes[each], "--compile") for each in chosen])

    def leaders(self) -> list[Contender]:
        named = [self.ours[0], max(self.ours, key=Contender.speed)]
        peers = rank_by_speed(self.peers)[: SHORT_RACES[self.name].peer_finalists]
        return peers + [each for each in self.ours if each in named]


SHORT_RACES = {
    "tiny": ShortRace(3, 30, 7, 2),
    "small": ShortRace(2, 5, 2, 2),
    "gpt2": ShortRace(1, 2, 1, 1),
}


@dataclass(frozen=True)
class TrlMode:
    name: str
    micro_batch_size: int  # records, or packed rows
    ranks: int = 1

    def __str__(self) -> str:
        return f"{self.name} by {self.micro_batch_size}{', ddp' if self.ranks > 1 else ''}"

    def flags(self) -> list[str]:
        rows = PACKED_ROWS_A_STEP if self.name == "packed" else RECORDS_A_STEP
        values = {
            "mode": self.name,
            "seq-len": PACKED_LENGTH,
            "micro-batch-size": self.micro_batch_size,
            "accumulation": -(-rows // (self.ranks * self.micro_batch_size)),
            "ranks": self.ranks,
            "threads": CORES // self.ranks,
        }
        return [f"--{name}={value}" for name, value in values.items()]


class FineTuning(Lineup):
    peer_name = "TRL"
    MODES = (
        TrlMode("padded", 1),
        TrlMode("padded", 4),
        TrlMode("padding-free", 4),
        TrlMode("packed", 1),
        TrlMode("packed", PACKED_ROWS_A_STEP),
        TrlMode("packed", 1, ranks=CORES),
    )
    FULL_MODES = (
        *MODES,
        *(TrlMode(name, size) for name in ("padded", "padding-free") for size in (2, 8, 16)),
        *(TrlMode(name, 4, ranks=CORES) for name in ("padded", "padding-free")),
    )
    PROMOTED = 2  # modes that go on from their trial to a whole epoch

    def __init__(self, name: str, settings: Settings, workload: ChatWorkload) -> None:
        super().__init__(name, settings)
        self.workload, self.flops_per_token = workload, workload.flops_per_token()
        packed = {"pack": True, "seq-len": PACKED_LENGTH, "batch-size": PACKED_ROWS_A_STEP}
        ways: dict[str, Options] = {"stagecoach (all defaults)": {}, "stagecoach --pack": packed}
        self.ours = [
            Contender(label, partial(workload.measure_ours, {**way, **settings.our_options()}))
            for label, way in ways.items()
        ]

    def peer(self, mode: TrlMode, *, trial: bool = False) -> Contender:
        words = [self.peer_name, importlib.metadata.version("trl"), str(mode)]
        words += self.settings.peer_flags()
        flags = [f"--model={self.workload.model}", f"--data={self.workload.data}", *mode.flags()]
        flags += [f"--lora-rank={self.workload.lora_rank}", *self.settings.peer_flags()]
        if trial:
            words.append("(trial)")
            flags.append("--trial")
        return Contender(" ".join(words), partial(ask_peer, "trl_peer", flags))

    def run_first_round(self) -> None:
        modes = list(self.FULL_MODES)
        if not self.settings.full:
            trials = {self.peer(mode, trial=True): mode for mode in self.MODES}
            self.trials = self.first_runs([*trials])
            modes = [trials[each] for each in rank_by_speed(self.trials)[: self.PROMOTED]]
        self.peers = self.require(self.first_runs([self.peer(mode) for mode in modes]))
        run_round(self.name, self.ours, 0)

    def leaders(self) -> list[Contender]:
        defaults, packed = self.ours
        return [defaults, self.fastest_peer(), packed]
