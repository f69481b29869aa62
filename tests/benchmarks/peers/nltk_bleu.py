"""Times nltk's BLEU on the BLEU suite in FILE. Arguments: FILE SECONDS."""

import json
import sys
from pathlib import Path
from time import process_time

from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

smoothing_function = SmoothingFunction().method3
cases = json.loads(Path(sys.argv[1]).read_bytes())["BLEU"]
pairs = [([case["assert"][0]["value"].lower().split()], case["answer"]) for case in cases]
start, call_count = process_time(), 0
while (cpu_seconds := process_time() - start) < float(sys.argv[2]):
    scores = [
        sentence_bleu(references, answer.lower().split(), smoothing_function=smoothing_function)
        for references, answer in pairs
    ]
    call_count += len(scores)
print(json.dumps({"BLEU": {"cost": cpu_seconds / call_count * 1e6, "scores": scores}}))
