#!/usr/bin/env python3
"""PyTorch CPU baseline: train a GPT-2-style model and print one JSON line.

Every mode trains the same weights on the same tokens with the same global
batch, so losses are comparable across modes. Linux only.

    torch_peer.py --workload small --mode single --threads 2
    torch_peer.py --workload small --mode 1f1b --ranks 2 --tied
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import hashlib
import itertools
import json
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from multiprocessing.queues import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch._functorch import config as functorch_config
from torch.multiprocessing.spawn import start_processes

from workloads import LEARNING_RATE, WORKLOADS, Workload

# Each mode imports only what it uses, since imports count in its memory.
if TYPE_CHECKING:
    from torch.distributed.fsdp import FSDPModule

Report = TypeVar("Report")

INIT_STD = 0.02
DATA_SEED = 1234
DATA_PARALLEL_MODES = ("single", "ddp", "fsdp")
STAGES_PER_RANK = {"gpipe": 1, "1f1b": 1, "interleaved": 2, "zbv": 2}


class Embedding(nn.Module):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(workload.vocab, workload.width))
        self.positions = nn.Parameter(torch.empty(workload.seq_len, workload.width))
        self.sparse_grad = False

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.table, sparse=self.sparse_grad) + self.positions


class Attention(nn.Module):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.heads = workload.heads
        self.norm = nn.LayerNorm(workload.width)
        self.qkv = nn.Linear(workload.width, 3 * workload.width)
        self.output = nn.Linear(workload.width, workload.width)

    def forward(self, hidden: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(self.norm(hidden)).chunk(3, dim=-1)
        )
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        update: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return hidden + update


class Mlp(nn.Module):
    def __init__(self, workload: Workload, gelu: str) -> None:
        super().__init__()
        self.gelu = gelu
        self.norm = nn.LayerNorm(workload.width)
        self.expand = nn.Linear(workload.width, 4 * workload.width)
        self.output = nn.Linear(4 * workload.width, workload.width)

    def forward(self, hidden: Tensor) -> Tensor:
        expanded = self.expand(self.norm(hidden))
        update: Tensor = self.output(F.gelu(expanded, approximate=self.gelu))
        return hidden + update


class Head(nn.Module):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(workload.vocab, workload.width))
        self.norm = nn.LayerNorm(workload.width)

    def forward(self, hidden: Tensor) -> Tensor:
        return F.linear(self.norm(hidden), self.table)


def build_unit(index: int, workload: Workload, options: argparse.Namespace) -> nn.Module:
    """Build one half-layer, seeded by index so that weights ignore the partition."""
    is_head = index == 2 * workload.layers + 1
    unit: nn.Module
    if index == 0:
        unit = Embedding(workload)
    elif is_head:
        unit = Head(workload)
    else:
        unit = Attention(workload) if index % 2 else Mlp(workload, options.gelu)
    generator = torch.Generator().manual_seed(0 if is_head and options.tied else index)
    for name, parameter in unit.named_parameters():
        if parameter.dim() == 2:
            nn.init.normal_(parameter, std=INIT_STD, generator=generator)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    return unit


def scaled_loss(logits: Tensor, targets: Tensor, micro_batches: int) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten()) / micro_batches


@dataclass
class Trainer:
    """One rank's units, and a function that fills their gradients for a batch."""

    units: dict[int, nn.Module]
    accumulate: Callable[[Tensor, Tensor], float]  # returns this rank's share of the loss

    def parameters(self) -> Iterable[nn.Parameter]:
        return nn.ModuleList(self.units.values()).parameters()


def shard_model(model: nn.Sequential, options: argparse.Namespace) -> FSDPModule:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (options.ranks,))
    for unit in model[1:-1]:
        fully_shard(unit, mesh=mesh, reshard_after_forward=options.reshard)
    return fully_shard(model, mesh=mesh, reshard_after_forward=False)


def data_parallel_trainer(rank: int, workload: Workload, options: argparse.Namespace) -> Trainer:
    unit_count = len(workload.unit_flops())
    units = {index: build_unit(index, workload, options) for index in range(unit_count)}
    model = nn.Sequential(*units.values())
    if options.tied:
        model[-1].table = model[0].table
    sharded = shard_model(model, options) if options.mode == "fsdp" else None
    local_count = workload.micro_batches // options.ranks
    forward = torch.compile(model) if options.compile else model
    loss_function = torch.compile(scaled_loss) if options.compile else scaled_loss
    replicated = None
    if options.mode == "ddp":
        replicated = nn.parallel.DistributedDataParallel(forward, gradient_as_bucket_view=True)
        forward = replicated

    def accumulate(tokens: Tensor, targets: Tensor) -> float:
        local = [x.chunk(options.ranks)[rank].chunk(local_count) for x in (tokens, targets)]
        total = 0.0
        for index, (micro_tokens, micro_targets) in enumerate(zip(*local, strict=True)):
            is_last = index == local_count - 1
            if sharded and not options.reshard:
                sharded.set_requires_gradient_sync(is_last)
                sharded.set_reshard_after_backward(is_last)
            with replicated.no_sync() if replicated and not is_last else contextlib.nullcontext():
                loss = loss_function(forward(micro_tokens), micro_targets, local_count)
                loss.backward()
            total += loss.item()
        return total / int(options.ranks)

    return Trainer(units, accumulate)


def stage_owners(mode: str, ranks: int) -> list[int]:
    order = list(range(ranks))
    return order + order[::-1] if mode == "zbv" else order * STAGES_PER_RANK[mode]


def balanced_cuts(workload: Workload, owners: list[int]) -> list[int]:
    """Choose the cuts that minimise the busiest rank's work plus the fill time."""
    prefix = [0, *itertools.accumulate(workload.unit_flops())]
    unit_count = len(prefix) - 1

    def estimated_time(cuts: tuple[int, ...]) -> int:
        stage_costs = [prefix[b] - prefix[a] for a, b in itertools.pairwise((0, *cuts, unit_count))]
        rank_costs = [0] * len(set(owners))
        for owner, cost in zip(owners, stage_costs, strict=True):
            rank_costs[owner] += cost
        return workload.micro_batches * max(rank_costs) + len(rank_costs) * max(stage_costs)

    candidates = itertools.combinations(range(1, unit_count), len(owners) - 1)
    return list(min(candidates, key=estimated_time))


def pipeline_trainer(rank: int, workload: Workload, options: argparse.Namespace) -> Trainer:
    from torch.distributed import pipelining

    owners = stage_owners(options.mode, options.ranks)
    head_index = len(workload.unit_flops()) - 1
    bounds = [0, *options.cuts, head_index + 1]
    units: dict[int, nn.Module] = {}
    stages = []
    for stage_index, (begin, end) in enumerate(itertools.pairwise(bounds)):
        if owners[stage_index] == rank:
            units |= {index: build_unit(index, workload, options) for index in range(begin, end)}
            module = nn.Sequential(*(units[index] for index in range(begin, end)))
            if options.compile:
                # A backward that is split in two reads its saved values twice.
                functorch_config.donated_buffer = False
                module.compile()
            stages.append(
                pipelining.PipelineStage(module, stage_index, len(owners), torch.device("cpu"))
            )

    # The library knows nothing of tied weights: share them, or sum two copies' gradients.
    is_first, is_last = rank == owners[0], rank == owners[-1]
    tied_group = None
    if options.tied and owners[0] != owners[-1]:
        tied_group = dist.new_group([owners[0], owners[-1]])
    elif options.tied and is_first:
        units[head_index].table = units[0].table

    schedule_class = {
        "gpipe": pipelining.ScheduleGPipe,
        "1f1b": pipelining.Schedule1F1B,
        "interleaved": pipelining.ScheduleInterleaved1F1B,
        "zbv": pipelining.ScheduleZBVZeroBubble,
    }[options.mode]
    loss_function = torch.compile(scaled_loss) if options.compile else scaled_loss
    schedule = schedule_class(
        stages if len(stages) > 1 else stages[0],
        workload.micro_batches,
        loss_fn=lambda logits, targets: loss_function(logits, targets, workload.micro_batches),
        scale_grads=False,
    )

    def accumulate(tokens: Tensor, targets: Tensor) -> float:
        losses: list[Tensor] = []
        inputs = (tokens,) if is_first else ()
        labels = {"target": targets, "losses": losses} if is_last else {}
        schedule.step(*inputs, **labels, return_outputs=False)
        if isinstance(tied_group, dist.ProcessGroup):
            gradient = units[0 if is_first else head_index].get_parameter("table").grad
            assert gradient is not None
            dist.all_reduce(gradient, group=tied_group)
        return sum(loss.item() for loss in losses)

    return Trainer(units, accumulate)


@dataclass
class RankReport:
    step_seconds: list[float]
    first_step_end: float
    last_loss_share: float
    peak_rss_kib: int
    unit_digests: dict[int, str]


def boot_clock() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def process_start_time() -> float:
    with open("/proc/self/stat", encoding="utf-8") as stat:
        start_ticks = int(stat.read().rpartition(")")[2].split()[19])
    return start_ticks / os.sysconf("SC_CLK_TCK")


def keep_freed_memory() -> None:
    """Stop glibc from unmapping large tensors, which would fault them in again."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(mmap_max, 0)


def weight_digest(unit: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in unit.parameters():
        whole = parameter.full_tensor() if hasattr(parameter, "full_tensor") else parameter
        digest.update(whole.detach().numpy().tobytes())
    return digest.hexdigest()


def workload_of(options: argparse.Namespace) -> Workload:
    workload = WORKLOADS[options.workload]
    return replace(workload, micro_batches=options.rows or workload.micro_batches)


def make_optimizer(trainer: Trainer) -> torch.optim.Optimizer:
    """One fused call cannot take both plain and distributed tensors."""
    by_type: dict[type, list[nn.Parameter]] = {}
    for parameter in trainer.parameters():
        by_type.setdefault(type(parameter), []).append(parameter)
    groups = [{"params": group} for group in by_type.values()]
    return torch.optim.AdamW(groups, lr=LEARNING_RATE, fused=True)


def train(
    rank: int,
    options: argparse.Namespace,
    build: Callable[[int, Workload, argparse.Namespace], Trainer],
) -> RankReport:
    workload = workload_of(options)
    trainer = build(rank, workload, options)
    optimizer = make_optimizer(trainer)
    generator = torch.Generator().manual_seed(DATA_SEED)
    batch_shape = (workload.micro_batches, workload.seq_len + 1)
    first = trainer.units.get(0)
    embedding = first if isinstance(first, Embedding) and options.sparse_embedding else None
    step_ends = [boot_clock()]
    loss = 0.0
    for _ in range(options.warmup + options.steps):
        batch = torch.randint(workload.vocab, batch_shape, generator=generator)
        # Around all micro-batches, so that each weight is cast once a step.
        with torch.autocast("cpu", torch.bfloat16, enabled=options.autocast):
            loss = trainer.accumulate(batch[:, :-1].contiguous(), batch[:, 1:].contiguous())
        optimizer.step()
        table_grad = embedding.table.grad if embedding else None
        optimizer.zero_grad(set_to_none=options.mode != "ddp")
        if embedding and table_grad is not None:
            # Scatter rows into a dense gradient rather than add a whole table each time.
            embedding.table.grad = table_grad.zero_()
            embedding.sparse_grad = True
        if dist.is_initialized():
            dist.barrier()
        step_ends.append(boot_clock())
    return RankReport(
        step_seconds=[end - begin for begin, end in itertools.pairwise(step_ends)],
        first_step_end=step_ends[1],
        last_loss_share=loss,
        peak_rss_kib=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        unit_digests={
            i: weight_digest(unit) for i, unit in trainer.units.items() if options.digest
        },
    )


def run_rank(
    rank: int,
    work: Callable[[int, argparse.Namespace], Report],
    options: argparse.Namespace,
    store: str | None,
    reports: SimpleQueue[Report],
) -> None:
    torch.set_num_threads(options.threads)
    if not options.default_malloc:
        keep_freed_memory()
    if store:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group(
            "gloo",
            init_method=f"file://{store}",
            rank=rank,
            world_size=options.ranks,
            timeout=timedelta(seconds=options.timeout),
        )
    reports.put(work(rank, options))
    if dist.is_initialized():
        dist.destroy_process_group()


def run_ranks(
    work: Callable[[int, argparse.Namespace], Report],
    options: argparse.Namespace,
    *,
    distributed: bool,
) -> list[Report]:
    reports = multiprocessing.get_context("fork").SimpleQueue()
    # Forking before any tensor work lets all ranks share one import of torch.
    with tempfile.TemporaryDirectory() as directory:
        store = os.path.join(directory, "rendezvous") if distributed else None
        start_processes(
            run_rank,
            args=(work, options, store, reports),
            nprocs=options.ranks,
            start_method="fork",
        )
    return [reports.get() for _ in range(options.ranks)]


def summarise(options: argparse.Namespace, reports: list[RankReport]) -> dict[str, object]:
    workload = workload_of(options)
    timed = reports[0].step_seconds[options.warmup :]
    tokens_per_second = workload.tokens_per_step / statistics.median(timed)
    summary = {
        "torch": torch.__version__,
        **vars(options),
        "tokens_per_s": round(tokens_per_second, 1),
        "model_gflops": round(tokens_per_second * sum(workload.unit_flops()) / 1e9, 1),
        "step_s_min_max": [round(min(timed), 4), round(max(timed), 4)],
        "peak_rss_mib": sum(report.peak_rss_kib for report in reports) // 1024,
        "first_step_s": round(max(r.first_step_end for r in reports) - process_start_time(), 2),
        "last_loss": sum(report.last_loss_share for report in reports),
    }
    if options.digest:
        digests = {i: text for report in reports for i, text in report.unit_digests.items()}
        joined = "".join(digests[index] for index in sorted(digests))
        summary["weights_sha256"] = hashlib.sha256(joined.encode()).hexdigest()[:16]
    return summary


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--workload", choices=WORKLOADS, default="tiny")
    add("--mode", choices=[*DATA_PARALLEL_MODES, *STAGES_PER_RANK], default="single")
    add("--ranks", type=int, default=2, help="processes (always 1 in single mode)")
    add("--threads", type=int, default=1, help="compute threads per process")
    add("--rows", type=int, help="of a batch, in place of the workload's")
    add("--warmup", type=int, help="untimed steps")
    add("--steps", type=int, help="timed steps")
    add("--cuts", type=int, nargs="+", help="first unit (half-layer) of each later stage")
    add("--gelu", choices=["tanh", "none"], default="tanh", help="approximation; GPT-2 uses tanh")
    add("--tied", action="store_true", help="share the embedding table with the head")
    add("--compile", action="store_true", help="use torch.compile")
    add("--autocast", action="store_true", help="compute in bf16")
    add("--reshard", action="store_true", help="fsdp: gather and reduce on every micro-batch")
    add("--sparse-embedding", action="store_true", help="row-wise embedding gradient updates")
    add("--default-malloc", action="store_true", help="leave glibc's allocator untuned")
    add("--digest", action="store_true", help="print a hash of the final weights")
    add("--timeout", type=float, default=300, help="seconds to wait for another rank")
    options = parser.parse_args(arguments)

    workload = workload_of(options)
    if options.mode == "single":
        options.ranks = 1
    if options.warmup is None:
        options.warmup = workload.warmup_steps
    if options.steps is None:
        options.steps = workload.timed_steps
    if min(options.ranks, options.threads, options.steps) < 1 or options.warmup < 0:
        parser.error("--ranks, --threads and --steps must be positive, --warmup not negative")
    if options.sparse_embedding and (options.compile or options.mode in ("ddp", "fsdp")):
        parser.error("--sparse-embedding needs eager single or pipeline mode")
    if options.mode in STAGES_PER_RANK:
        owners = stage_owners(options.mode, options.ranks)
        options.cuts = options.cuts or balanced_cuts(workload, owners)
        if len(options.cuts) != len(owners) - 1:
            parser.error(f"--cuts needs {len(owners) - 1} values")
    elif workload.micro_batches % options.ranks:
        parser.error("--ranks must divide the number of micro-batches")
    return options


def run(options: argparse.Namespace) -> dict[str, object]:
    build = data_parallel_trainer if options.mode in DATA_PARALLEL_MODES else pipeline_trainer
    work = partial(train, build=build)
    return summarise(options, run_ranks(work, options, distributed=options.mode != "single"))


if __name__ == "__main__":
    print(json.dumps(run(parse_options())))
