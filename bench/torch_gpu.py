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

    tokens = torch.tensor(workload.draw_tokens(workload.tokens_per_step + 1))
    shape = (workload.micro_batches, workload.micro_batch_size, workload.seq_len)

    # As ours does, a step brings its batch from the host, and waits only to read its loss.
    def step() -> float:
        start = time.perf_counter()
        batch = tokens.to(device)
        total = torch.zeros((), device=device)
        for inputs, targets in zip(batch[:-1].view(shape), batch[1:].view(shape), strict=True):
            with torch.autocast(device, torch.bfloat16):
                loss = model(inputs.clone(), targets.clone()) / workload.micro_batches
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
