"""Runs Presidio's pattern recognisers, without its NLP engine, on each JSON line of stdin.

A line is a list of texts. The reply has each text's findings and CPU microseconds.
"""

import json
import sys
import time

import tldextract
from presidio_analyzer import predefined_recognizers

# The default extractor downloads the public suffix list. This one reads the bundled copy.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)

RECOGNIZERS = {
    "card": predefined_recognizers.CreditCardRecognizer(),
    "iban": predefined_recognizers.IbanRecognizer(),
    "email": predefined_recognizers.EmailRecognizer(),
    "phone": predefined_recognizers.PhoneRecognizer(),
}


def analyze_text(text):
    findings, microseconds = [], {}
    for kind, recognizer in RECOGNIZERS.items():
        start_time = time.thread_time()
        results = recognizer.analyze(text, recognizer.supported_entities, None)
        microseconds[kind] = (time.thread_time() - start_time) * 1e6
        findings += [(result.start, result.end, kind) for result in results]
    return {"findings": findings, "microseconds": microseconds}


for line in sys.stdin:
    print(json.dumps([analyze_text(text) for text in json.loads(line)]), flush=True)
