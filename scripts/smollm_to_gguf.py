"""Downloads SmolLM2-135M-Instruct and converts it for llama.cpp: `smollm_to_gguf.py OUT.gguf`."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def fetch(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


def tensors(path):
    """numpy has no bfloat16, which is the upper half of a float32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            halves = np.frombuffer(data[start + first : start + last], np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


config, tokenizer = (json.loads(fetch(name).read_text()) for name in ("config.json", "tokenizer.json"))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])

vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
writer.add_token_merges(
    [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
)
writer.add_bos_token_id(1)
writer.add_eos_token_id(2)
writer.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in tensors(fetch("model.safetensors")):
    if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotated dimensions differently
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    writer.add_tensor(
        names.get_name(name, try_suffixes=[".weight"]), weights.astype(np.float16 if weights.ndim > 1 else np.float32)
    )
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
