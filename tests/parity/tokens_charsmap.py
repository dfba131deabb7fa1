"""Compiles rewrite rules into the map of a Precompiled normalizer."""

import struct
from collections.abc import Mapping

from tokenizers import normalizers

BLOCK = 256
HAS_VALUE, IS_VALUE, OFFSET_SHIFT = 1 << 8, 1 << 31, 10


def precompiled(rules: Mapping[str, str]) -> normalizers.Normalizer:
    """Each node of the trie gets a block of its own for its children."""
    keys = {key.encode(): value.encode() for key, value in rules.items()}
    nodes = sorted({key[:size] for key in keys for size in range(len(key) + 1)})
    blocks = {node: BLOCK * (1 + index) for index, node in enumerate(nodes)}
    units, texts = [0] * BLOCK * (1 + len(nodes)), b""
    for node, block in blocks.items():
        place = blocks[node[:-1]] ^ node[-1] if node else 0
        units[place] = (place ^ block) << OFFSET_SHIFT | (node[-1] if node else 0)
        if node in keys:
            units[place] |= HAS_VALUE
            units[block] = IS_VALUE | len(texts)
            texts += keys[node] + b"\0"
    return normalizers.Precompiled(struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + texts)
