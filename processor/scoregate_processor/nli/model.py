"""Runs a converted cross-encoder on pairs of evidence and claim."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Encoding, Tokenizer

from scoregate_processor.nli.labels import LabelProbabilities, read_label_indices

# On a CPU, a larger batch does not increase throughput.
MAX_BATCH_TOKENS = 384
_ENCODING_FIELDS = {
    "input_ids": "ids",
    "attention_mask": "attention_mask",
    "token_type_ids": "type_ids",
}


class CrossEncoder:
    def __init__(self, directory: Path, thread_count: int) -> None:
        self._entailment_index, self._contradiction_index = read_label_indices(
            directory / "config.json"
        )
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._padding = self._tokenizer.padding or {}
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        # One batch per thread, because these matrices are too small to parallelize efficiently.
        options.intra_op_num_threads = 1
        self._executor = ThreadPoolExecutor(thread_count)
        self._session = onnxruntime.InferenceSession(
            directory / "scoregate.onnx", options, providers=["CPUExecutionProvider"]
        )

    def predict(self, pairs: Sequence[tuple[str, str]]) -> list[LabelProbabilities]:
        encoded = [self._tokenizer.encode(evidence, claim) for evidence, claim in pairs]
        batches = list(_group_into_batches([len(pair) for pair in encoded]))
        results = self._executor.map(
            self._predict_batch, ([encoded[i] for i in batch] for batch in batches)
        )
        probabilities = dict(zip(chain(*batches), chain(*results), strict=True))
        return [probabilities[index] for index in range(len(pairs))]

    def _predict_batch(self, batch: list[Encoding]) -> list[LabelProbabilities]:
        max_length = max(map(len, batch))
        for pair in batch:
            pair.pad(max_length, pad_id=self._padding["pad_id"])
        inputs = {
            model_input.name: np.array(
                [getattr(p, _ENCODING_FIELDS[model_input.name]) for p in batch], np.int64
            )
            for model_input in self._session.get_inputs()
        }
        logits = self._session.run(None, inputs)[0]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        rows = (odds / odds.sum(axis=1, keepdims=True)).tolist()
        return [
            LabelProbabilities(row[self._entailment_index], row[self._contradiction_index])
            for row in rows
        ]


def _group_into_batches(lengths: list[int]) -> Iterator[list[int]]:
    """Group pairs of similar length, because a padding token costs as much as a text token."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_full = (len(batch) + 1) * lengths[index] > MAX_BATCH_TOKENS
        if batch and (is_full or lengths[index] > 1.15 * lengths[batch[0]]):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
