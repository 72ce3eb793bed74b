"""Turns a SmolLM checkpoint, or a fine-tune of one, into the 8-bit GGUF file that llama.cpp reads. Needs no torch."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import orjson
from numpy.typing import NDArray

Weights = NDArray[np.float32]

_QUANTISED = gguf.GGMLQuantizationType.Q8_0
_ROWS_AT_ONCE = 4096  # bounds the memory that quantising takes


def read_json(path: Path) -> Any:
    return orjson.loads(path.read_text(encoding="utf-8-sig"))


def can_convert(folder: Path) -> bool:
    """Other families split text or scale positions differently, and would convert into a model that babbles."""
    config, tokenizer = read_json(folder / "config.json"), read_json(folder / "tokenizer.json")
    splitters = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    return (
        config.get("model_type") == "llama" and not config.get("rope_scaling") and splitters == ["Digits", "ByteLevel"]
    )


def convert(folder: Path, target: Path, on_bytes_done: Callable[[int], object]) -> None:
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for shard in sorted(folder.glob("model*.safetensors")):
        for source_name, weights, size_bytes in _tensors(shard):
            name = names.get_name(source_name, try_suffixes=(".weight",))
            if name is None:
                raise ValueError(f"unknown tensor {source_name}")
            if weights.ndim == 1:
                writer.add_tensor(name, weights)
            else:
                writer.add_tensor(name, _quantise(_in_rotary_order(name, weights, config)), raw_dtype=_QUANTISED)
            on_bytes_done(size_bytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _describe_network(writer: Any, config: Mapping[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])


def _describe_tokenizer(writer: Any, folder: Path, config: Mapping[str, Any]) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()} | added
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if number in added else gguf.TokenType.NORMAL for number in numbers])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = read_json(folder / "tokenizer_config.json").get("chat_template")
    writer.add_chat_template(template or (folder / "chat_template.jinja").read_text(encoding="utf-8-sig"))


def _tensors(shard: Path) -> Iterator[tuple[str, Weights, int]]:
    """A safetensors file is the length of a JSON index, the index, then the data. NumPy has no bfloat16."""
    with shard.open("rb") as file:
        index = orjson.loads(file.read(int.from_bytes(file.read(8), "little")))
        index.pop("__metadata__", None)
        data_start = file.tell()
        for name, entry in index.items():
            first, last = entry["data_offsets"]
            file.seek(data_start + first)
            values = np.frombuffer(file.read(last - first), {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}[entry["dtype"]])
            if entry["dtype"] == "BF16":  # the upper half of a float32
                values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(entry["shape"]), last - first


def _in_rotary_order(name: str, weights: Weights, config: Mapping[str, Any]) -> Weights:
    """The checkpoint stores each head's two rotary halves one after the other; llama.cpp interleaves them."""
    if not name.endswith(("attn_q.weight", "attn_k.weight")):
        return weights
    half_rows = config["hidden_size"] // config["num_attention_heads"] // 2
    return weights.reshape(-1, 2, half_rows, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _quantise(weights: Weights) -> NDArray[np.uint8]:
    starts = range(0, len(weights), _ROWS_AT_ONCE)
    return np.concatenate([gguf.quantize(weights[row : row + _ROWS_AT_ONCE], _QUANTISED) for row in starts])
