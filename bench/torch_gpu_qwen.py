"""Qwen2 in plain PyTorch, with nothing in it that would break a compiled graph."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torch_peer import INIT_STD

Config = Mapping[str, Any]


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=-1)
    turned = torch.cat((first * cos - second * sin, second * cos + first * sin), dim=-1)
    return turned.type_as(heads)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.head_counts = (heads, key_heads, key_heads)
        self.head_size = width // heads
        self.attention_norm = nn.RMSNorm(width, config["rms_norm_eps"])
        self.qkv = nn.Linear(width, sum(self.head_counts) * self.head_size)
        self.output = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, config["rms_norm_eps"])
        self.gate_and_up = nn.Linear(width, 2 * inner, bias=False)
        self.down = nn.Linear(inner, width, bias=False)

    def forward(self, hidden: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        heads = self.qkv(self.attention_norm(hidden)).unflatten(-1, (-1, self.head_size))
        query, key, value = heads.transpose(1, 2).split(self.head_counts, dim=1)
        mixed = F.scaled_dot_product_attention(
            rotate(query, cos, sin), rotate(key, cos, sin), value, is_causal=True, enable_gqa=True
        )
        hidden = hidden + self.output(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.mlp_norm(hidden)).chunk(2, dim=-1)
        result: Tensor = hidden + self.down(F.silu(gate) * up)
        return result


class TiedHead(nn.Module):
    def __init__(self, config: Config, table: Tensor) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        self.table = table

    def forward(self, hidden: Tensor, targets: Tensor) -> Tensor:
        logits = F.linear(self.norm(hidden), self.table)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Qwen(nn.Module):
    def __init__(self, config: Config, seq_len: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config["vocab_size"], config["hidden_size"])
        self.blocks = nn.ModuleList(Block(config) for _ in range(config["num_hidden_layers"]))
        self.head = TiedHead(config, self.embedding.weight)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=INIT_STD)

        head_size = config["hidden_size"] // config["num_attention_heads"]
        frequencies = config["rope_theta"] ** -(torch.arange(0, head_size, 2) / head_size)
        angles = torch.outer(torch.arange(seq_len), frequencies)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        hidden = self.embedding(tokens)
        cos, sin = self.cos[: tokens.shape[1]], self.sin[: tokens.shape[1]]
        for block in self.blocks:
            hidden = block(hidden, cos, sin)
        loss: Tensor = self.head(hidden, targets)
        return loss

    def compiled_parts(self) -> list[nn.Module]:
        """The blocks share one compilation, where the whole model would repeat it for each."""
        return [*self.blocks, self.head]
