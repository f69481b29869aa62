"""Converts a Transformers classifier to ONNX.

It runs in a subprocess, so that the service never loads PyTorch. The weights keep 32 bits: on
a CPU without VNNI, exact 8-bit arithmetic is slower, and the faster kind changes the predictions.
"""

import sys
import traceback
from pathlib import Path

import onnxruntime
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

# Sufficient for an English claim and its evidence. It bounds inference time for other scripts.
MAX_TOKENS = 256


def convert_model(source: str, target: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    model, loading_info = AutoModelForSequenceClassification.from_pretrained(
        source,
        trust_remote_code=False,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
    )
    if loading_info["missing_keys"]:
        sys.exit(f"the model's weights do not include {min(loading_info['missing_keys'])}")
    model.config.save_pretrained(target)
    sample = tokenizer(["It is a fine day.", "No."], ["It rains.", "Yes."], padding=True)
    backend = tokenizer.backend_tokenizer
    backend.enable_truncation(min(tokenizer.model_max_length, MAX_TOKENS))
    backend.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
    backend.save(str(target / "tokenizer.json"))
    inputs = {name: torch.tensor(rows) for name, rows in sample.items()}
    exported_path = target / "exported.onnx"
    shapes = {name: {0: "pairs", 1: "tokens"} for name in inputs}
    torch.onnx.export(
        model.eval(), (), exported_path, kwargs=inputs, dynamic_shapes=shapes, external_data=False
    )
    _fold_constants(exported_path, target / "scoregate.onnx")
    exported_path.unlink()


def _fold_constants(source: Path, target: Path) -> None:
    """Apply only basic optimizations, because the others are specific to this CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(source, options)


if __name__ == "__main__":
    try:
        convert_model(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        traceback.print_exc()
        sys.exit(str(error).strip().partition("\n")[0])
