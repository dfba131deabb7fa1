"""Small random models that transformers saves, in each spelling that published ones have.

Settings are far from their defaults, so that one which is misread changes the loss. No size is a
multiple of a vector or a tile.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor

VOCABULARY = 263  # a few more than the tokenizer has, as is usual
POSITIONS = 50
PADDING = 5

Config = dict[str, Any]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Specimen:
    kind: str  # a class of transformers
    settings: Mapping[str, object]
    dtype: torch.dtype = torch.float32
    split: bool = False
    respell_config: Callable[[Config], Config] | None = None
    respell_tensors: Callable[[Tensors], Tensors] | None = None
    dropped: tuple[str, ...] = ()  # globs of the tensors that an export leaves out

    def save(self, folder: Path) -> None:
        torch.manual_seed(0)
        kind = getattr(transformers, self.kind)
        tokens = {"vocab_size": VOCABULARY, "bos_token_id": None, "eos_token_id": None}
        model = kind(kind.config_class(**tokens | json.loads(json.dumps(self.settings))))
        # Fresh biases are 0, fresh gains are 1, and fresh attention is even.
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        copy_decoder_bias(model)
        model.to(self.dtype).save_pretrained(folder, max_shard_size="60KB" if self.split else "1GB")
        save_tokenizer(folder)

        config, weights = folder / "config.json", folder / "model.safetensors"
        if self.respell_config:
            config.write_text(json.dumps(self.respell_config(json.loads(config.read_text()))))
        if self.respell_tensors:
            tensors = self.respell_tensors(load_file(weights))
            save_file({name: tensors[name].clone() for name in tensors}, weights, {"format": "pt"})


def copy_decoder_bias(model: torch.nn.Module) -> None:
    """Version 5 leaves an untied BERT's other bias unused, and version 4 has one for both."""
    weights = dict(model.named_parameters())
    if "cls.predictions.decoder.bias" in weights and "cls.predictions.bias" in weights:
        weights["cls.predictions.bias"].data.copy_(weights["cls.predictions.decoder.bias"])


def byte_pairs() -> Tokenizer:
    spellings = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ma", "il", "mail"]
    vocabulary = {spelling: token for token, spelling in enumerate(spellings)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("m", "a"), ("i", "l"), ("ma", "il")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def save_tokenizer(folder: Path) -> None:
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_pairs())
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    tokenizer.save_pretrained(folder)


# ---- Older spellings ----


def renamed(config: Config, **new_names: str) -> Config:
    return {new_names.get(key, key): value for key, value in config.items()}


def before_version_5(config: Config) -> Config:
    config = renamed(config, dtype="torch_dtype")
    config.pop("layer_types", None)
    if rope := config.pop("rope_parameters", None):
        config["rope_theta"] = rope.pop("rope_theta")
        config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    return config


def as_llama_2(config: Config) -> Config:
    config = before_version_5(config)
    config["rope_scaling"] = renamed(config["rope_scaling"], rope_type="type")
    return {key: config[key] for key in config.keys() - {"head_dim", "num_key_value_heads"}}


def only_sizes(config: Config) -> Config:
    """What a config from 2019 has, when most keys had yet to be thought of."""
    kept = {"model_type", "vocab_size", "bos_token_id", "eos_token_id", *GPT2, *BERT}
    return {key: value for key, value in config.items() if key in kept}


def with_common_names(config: Config) -> Config:
    return renamed(
        config,
        n_embd="hidden_size",
        n_head="num_attention_heads",
        n_layer="num_hidden_layers",
        n_positions="max_position_embeddings",
    )


def as_first_gpt2(tensors: Tensors) -> Tensors:
    mask = torch.ones(1, 1, POSITIONS, POSITIONS).tril()
    bare = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
    return bare | {"h.0.attn.bias": mask, "h.0.attn.masked_bias": torch.tensor(-1e4)}


def as_first_bert(tensors: Tensors) -> Tensors:
    def respell(name: str) -> str:
        return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    places = {"bert.embeddings.position_ids": torch.arange(POSITIONS)[None]}
    return {respell(name): tensor for name, tensor in tensors.items()} | places


def with_stored_head(tensors: Tensors) -> Tensors:
    return tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]}


def with_only_the_head(tensors: Tensors) -> Tensors:
    return {name.replace("model.embed_tokens", "lm_head"): each for name, each in tensors.items()}


# ---- The specimens ----

GPT2 = {"n_embd": 36, "n_head": 3, "n_layer": 2, "n_positions": POSITIONS}
BERT = {
    "hidden_size": 36,
    "intermediate_size": 52,
    "num_attention_heads": 6,
    "num_hidden_layers": 2,
    "max_position_embeddings": POSITIONS,
}
THETA = {"rope_type": "default", "rope_theta": 50.0}
LLAMA = {**BERT, "num_key_value_heads": 2, "rms_norm_eps": 1e-3, "rope_parameters": THETA}
TIED = {"tie_word_embeddings": True}

# Of a head's seven frequencies, some stay, some are divided, and some lie between.
LLAMA_3 = {
    **LLAMA,
    "head_dim": 14,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 50.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
}
LLAMA_2 = {
    **LLAMA,
    "num_key_value_heads": 6,
    "rope_parameters": {"rope_type": "linear", "rope_theta": 50.0, "factor": 3.0},
}
UNUSUAL_GPT2 = {
    **GPT2,
    "n_inner": 52,
    "activation_function": "silu",
    "layer_norm_epsilon": 1e-2,
    "scale_attn_by_inverse_layer_idx": True,
    "tie_word_embeddings": False,
}
UNUSUAL_LLAMA = {**LLAMA, "attention_bias": True, "mlp_bias": True, "pad_token_id": PADDING}
UNUSUAL_BERT = {
    **BERT,
    "hidden_act": "gelu_new",
    "layer_norm_eps": 1e-2,
    "pad_token_id": PADDING,
    "tie_word_embeddings": False,
}

SPECIMENS = {
    "GPT-2": Specimen("GPT2LMHeadModel", GPT2),
    "GPT-2, as first published": Specimen(
        "GPT2LMHeadModel",
        GPT2,
        respell_config=only_sizes,
        respell_tensors=as_first_gpt2,
        dropped=("*.attn.bias", "*.attn.masked_bias"),
    ),
    "GPT-2, common key names, untied, F16": Specimen(
        "GPT2LMHeadModel", UNUSUAL_GPT2, torch.float16, respell_config=with_common_names
    ),
    "Llama, with biases": Specimen("LlamaForCausalLM", UNUSUAL_LLAMA),
    "Llama 2, linear rope_scaling, F16": Specimen(
        "LlamaForCausalLM", LLAMA_2, torch.float16, respell_config=as_llama_2
    ),
    "Llama 3, rope_parameters": Specimen("LlamaForCausalLM", LLAMA_3),
    "Llama 3, rope_scaling, split BF16": Specimen(
        "LlamaForCausalLM", LLAMA_3, torch.bfloat16, split=True, respell_config=before_version_5
    ),
    "SmolLM2, rope_theta, tied, BF16": Specimen(
        "LlamaForCausalLM",
        {**LLAMA, **TIED, "pad_token_id": PADDING},
        torch.bfloat16,
        respell_config=before_version_5,
    ),
    "Qwen2, rope_parameters, split": Specimen("Qwen2ForCausalLM", LLAMA, split=True),
    "Qwen2.5, rope_theta, tied and stored as the head, BF16": Specimen(
        "Qwen2ForCausalLM",
        {**LLAMA, **TIED},
        torch.bfloat16,
        respell_config=lambda config: before_version_5(config) | {"sliding_window": 4},
        respell_tensors=with_only_the_head,
    ),
    "Qwen3, rope_parameters": Specimen("Qwen3ForCausalLM", {**LLAMA, "head_dim": 10}),
    "Qwen3, rope_theta, tied head stored, BF16": Specimen(
        "Qwen3ForCausalLM",
        {**LLAMA, **TIED, "head_dim": 10},
        torch.bfloat16,
        respell_config=before_version_5,
        respell_tensors=with_stored_head,
        dropped=("lm_head.weight",),
    ),
    "BERT": Specimen("BertForMaskedLM", BERT),
    "BERT, as first published": Specimen(
        "BertForPreTraining",
        BERT,
        respell_config=only_sizes,
        respell_tensors=as_first_bert,
        dropped=("*.position_ids",),
    ),
    "BERT, untied, split F16": Specimen("BertForMaskedLM", UNUSUAL_BERT, torch.float16, split=True),
}
