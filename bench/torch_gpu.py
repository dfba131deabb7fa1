"""PyTorch on a GPU: trains under bf16 autocast with fused AdamW, and prints one JSON line."""

import argparse
import json
import statistics
import time

import torch
from torch import Tensor, nn

from gpu_workload import BENCHMARKS, TIMED_STEPS, WARMUP_STEPS, GpuWorkload
from torch_gpu_qwen import Qwen
from torch_peer import build_unit, scaled_loss
from workloads import LEARNING_RATE, Workload


class Gpt2(nn.Module):
    def __init__(self, workload: GpuWorkload) -> None:
        super().__init__()
        sizes = Workload(
            layers=workload.config["num_hidden_layers"],
            width=workload.config["hidden_size"],
            heads=workload.config["num_attention_heads"],
            vocab=workload.vocab,
            seq_len=workload.seq_len,
            micro_batches=workload.micro_batches,
            warmup_steps=WARMUP_STEPS,
            timed_steps=TIMED_STEPS,
        )
        options = argparse.Namespace(gelu="tanh", tied=True)
        indices = range(len(sizes.unit_flops()))
        self.units = nn.Sequential(*(build_unit(index, sizes, options) for index in indices))
        self.units[-1].table = self.units[0].table

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        return scaled_loss(self.units(tokens), targets, micro_batches=1)

    def compiled_parts(self) -> list[nn.Module]:
        return [self]


def make_micro_batches(workload: GpuWorkload) -> list[Tensor]:
    """Each is inputs over targets. Sorting the rows by length spares most of the padding, and
    causal attention needs no mask for the rest."""
    rows, size = sorted(workload.draw_rows(), key=len), workload.micro_batch_size

    def pad(parts: list[list[int]], value: int) -> Tensor:
        return nn.utils.rnn.pad_sequence([*map(torch.tensor, parts)], True, value)

    groups = (rows[first : first + size] for first in range(0, len(rows), size))
    return [
        torch.stack([pad([row[:-1] for row in each], 0), pad([row[1:] for row in each], -100)])
        for each in groups
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=BENCHMARKS)
    parser.add_argument("--compile", action="store_true", help="compile the model and its loss")
    parser.add_argument("--rehearse", action="store_true", help="a toy size, on the CPU")
    options = parser.parse_args()
    workload, device = BENCHMARKS[options.workload], "cuda"
    if options.rehearse:
        workload, device = workload.for_dry_run(), "cpu"

    is_gpt2 = workload.config["model_type"] == "gpt2"
    model = Gpt2(workload) if is_gpt2 else Qwen(workload.config, workload.seq_len)
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)
    if options.compile:
        for part in model.compiled_parts():
            # A dry run traces the model, and spares itself the minutes of generating code.
            part.compile(backend="aot_eager" if options.rehearse else "inductor", fullgraph=True)

    micro_batches = make_micro_batches(workload)
    shares = [int((targets >= 0).sum()) / workload.tokens_per_step for _, targets in micro_batches]

    # As ours does, a step brings its batch from the host, and waits only to read its loss.
    def step() -> float:
        start = time.perf_counter()
        batch = [each.to(device) for each in micro_batches]
        total = torch.zeros((), device=device)
        for (inputs, targets), share in zip(batch, shares, strict=True):
            with torch.autocast(device, torch.bfloat16):
                loss = model(inputs.clone(), targets.clone()) * share
            loss.backward()
            total += loss.detach()
        optimizer.step()
        optimizer.zero_grad()
        if not total.isfinite().item():
            raise SystemExit("the loss is not finite")
        return time.perf_counter() - start

    seconds = [step() for _ in range(WARMUP_STEPS + TIMED_STEPS)]
    report = {
        "tokens_per_s": workload.tokens_per_step / statistics.median(seconds[WARMUP_STEPS:]),
        "peak_bytes": 0 if options.rehearse else torch.cuda.max_memory_allocated(),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
