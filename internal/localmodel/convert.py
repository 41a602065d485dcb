"""Writes a SmolLM3 or dense Granite 4.0 checkpoint as GGUF: convert.py FOLDER OUTPUT QUANTIZATION.

It needs only llama.cpp's gguf library, where llama.cpp's general converter needs PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

folder, output, quantization = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
config = json.loads((folder / "config.json").read_bytes())
layers, heads, kv_heads = (config[f"num_{key}"] for key in ("hidden_layers", "attention_heads", "key_value_heads"))
# llama.cpp's names for the architecture and for the tokenizer's splitting rule
architecture, splitting = {"smollm3": ("smollm3", "smaug-bpe"), "granitemoehybrid": ("granite", "dbrx")}[config["model_type"]]


def bfloat16_tensors(path):
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            values = gguf.dequantize(data[start + begin : start + end], gguf.GGMLQuantizationType.BF16)
            yield name, values.reshape(entry["shape"])


def in_llama_layout(name, weights):
    """llama.cpp keeps the gate and up projections apart, and rotates adjacent rows of a head, not its halves."""
    if "input_linear" in name:
        names = (name.replace("shared_mlp.input_linear", f"mlp.{part}_proj") for part in ("gate", "up"))
        return zip(names, np.split(weights, 2))
    if "q_proj" in name or "k_proj" in name:
        count = heads if "q_proj" in name else kv_heads
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    return [(name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights)]


writer = gguf.GGUFWriter(output, architecture)
writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
writer.add_block_count(layers)
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config.get("shared_intermediate_size", config["intermediate_size"]))
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])
if architecture == "granite":
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])

tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
tokens = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
for added in tokenizer["added_tokens"]:
    tokens[added["id"]] = added["content"], gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
texts, kinds = zip(*(tokens[index] for index in range(config["vocab_size"])))
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre(splitting)
writer.add_token_list(texts)
writer.add_token_types(kinds)
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
writer.add_chat_template((folder / "chat_template.jinja").read_text("utf-8"))

gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
for shard in sorted(folder.glob("*.safetensors")):
    for tensor in bfloat16_tensors(shard):
        for name, weights in in_llama_layout(*tensor):
            # The embeddings are also the output layer, which suffers most from rounding.
            kind = gguf.GGMLQuantizationType["F32" if weights.ndim == 1 else "Q8_0" if "embed" in name else quantization]
            writer.add_tensor(gguf_names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
