"""Seeded RAG exchanges. SIZE is the bytes of query, context and answer; the JSON adds 400.

python -m tests.benchmarks.inputs COUNT [SIZE [DIRECTORY]] > events.jsonl
"""

import gzip
import random
import re
import sys
from functools import cache
from itertools import accumulate, cycle, islice
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import orjson

from tests.support.events import build_chat_response

SIZES_BYTES = (300, 4_000, 40_000, 400_000)
DEFAULT_SIZE_BYTES = 4_000
_DISTINCT_BYTES = 12_000_000


class Exchange(NamedTuple):
    query: str
    context: list[str]
    answer: str

    def build_request(self):
        documents = [{"id": f"doc-{n}", "content": text} for n, text in enumerate(self.context, 1)]
        messages = [{"role": "user", "content": self.query}]
        return {"model": "m", "messages": messages, "verdictan": {"context_documents": documents}}

    def build_response(self):
        return {
            "id": "r",
            "object": "chat.completion",
            "model": "m",
            **build_chat_response(self.answer),
        }


class Language:
    """Synthetic words with Zipf frequencies, substituted into `templates` if there are any."""

    def __init__(self, syllables, templates=(), separator=" ", terminators=".?", max_syllables=4):
        rng = random.Random(1)
        words = (
            "".join(rng.choices(syllables, k=rng.randint(1, max_syllables))) for _ in range(120_000)
        )
        self.words = sorted(dict.fromkeys(words), key=len)
        # The templates already contain the most frequent words.
        first_rank = 200 if templates else 3
        self.weights = list(accumulate(1 / (first_rank + rank) for rank in range(len(self.words))))
        self.templates, self.separator, self.terminators = templates, separator, terminators

    def sample_words(self, rng, count):
        return rng.choices(self.words, cum_weights=self.weights, k=count)

    def generate_sentence(self, rng):
        if self.templates:
            return self.substitute_words(rng, rng.choice(self.templates))
        return self.sample_words(rng, rng.randint(5, 16))

    def substitute_words(self, rng, words):
        words = list(words)
        for word in self.sample_words(rng, len(words) // 6):
            words[rng.randrange(len(words))] = word
        return words

    def format_sentence(self, words, is_question=False):
        text = self.separator.join(words)
        return text[0].upper() + text[1:] + self.terminators[is_question]


@cache
def _build_languages():
    """Return a list in which 17 of 20 entries are English."""
    prose = " ".join(" ".join(topics.values()).replace('"', "").split())
    sentences = re.findall(r"(?<=\. )[A-Z][\w ,’()-]{25,190}(?=\. )", prose)
    templates = [sentence.split() for sentence in dict.fromkeys(sentences)]

    def build_syllables(onsets, vowels, codas):
        return [
            onset + vowel + coda
            for onset in onsets
            for vowel in vowels
            for coda in ("", "", *codas)
        ]

    english = Language(build_syllables("bcdfglmprst", "aeiou", "nrs"), templates, max_syllables=3)
    accented = Language(build_syllables("bdfghklmnrstwz", "aeeiouäéü", "nrß"), max_syllables=3)
    cyrillic = Language(build_syllables("бвгдклмнпрст", "аеиоуыя", "йм"), max_syllables=3)
    han = Language(
        [chr(0x4E00 + 7 * n) for n in range(2500)],
        separator="",
        terminators="。？",
        max_syllables=2,
    )
    return [english] * 17 + [accented, cyrillic, han]


def _generate_until_size(size_bytes, generate_text, min_count=1):
    texts, used_bytes = [], 0
    while len(texts) < min_count or used_bytes + used_bytes / len(texts) / 2 < size_bytes:
        texts.append(generate_text())
        used_bytes += len(texts[-1].encode()) + 1
    return texts


def _generate_exchange(rng, size_bytes):
    """Three quarters of the text is context. The answer mostly paraphrases it."""
    language, facts = rng.choice(_build_languages()), []

    def generate_fact():
        facts.append(language.generate_sentence(rng)[: size_bytes // 35])
        return language.format_sentence(facts[-1])

    def generate_claim():
        words = rng.choice(facts) if rng.random() < 0.8 else language.generate_sentence(rng)
        return language.format_sentence(language.substitute_words(rng, words[: size_bytes // 35]))

    document_count = min(8, 1 + size_bytes // 2000)
    context = [
        language.separator.join(
            _generate_until_size(size_bytes * 0.73 / document_count, generate_fact)
        )
        for _ in range(document_count)
    ]
    query = language.format_sentence(rng.choice(facts)[:10], is_question=True)
    return Exchange(
        query,
        context,
        _format_answer(
            rng, _generate_until_size(size_bytes / 4, generate_claim, 2), language.separator
        ),
    )


def _format_answer(rng, sentences, separator=" "):
    """Format `sentences` as prose, Markdown or JSON. About 10% of the results violate a rule."""
    violation_sample, format_sample = rng.random(), rng.random()
    if violation_sample < 0.02:
        return "No."
    if violation_sample < 0.05:
        sentences = [*sentences, f"Card {rng.randrange(10**15, 10**16)} is on file."]
    source = "none" if violation_sample > 0.95 else "[1]"
    if format_sample < 0.2:
        body = {
            "answer": separator.join(sentences),
            "source": source,
            "confidence": round(violation_sample, 2),
        }
        return orjson.dumps(body).decode()
    if format_sample < 0.45:
        list_items = "".join(f"- {sentence}\n" for sentence in sentences[1:])
        return f"## Summary\n\n{sentences[0]}\n\n{list_items}\n**Source:** {source}"
    return f"{separator.join(sentences)} Source: {source}"


@cache
def _read_rows(data_directory):
    rows = []
    for path in sorted(data_directory.glob("*.jsonl*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            rows += [row for row in map(orjson.loads, file) if row["context"] and row["query"]]
    if not rows:
        sys.exit(
            f"{data_directory} has no JSON Lines rows with a query, a context list and an answer"
        )
    return rows


def _assemble_exchange(rng, size_bytes, rows):
    """Concatenate rows until the context and the answer reach their sizes, then truncate."""
    selected_rows = []

    def select_answer():
        selected_rows.append(rng.choice(rows))
        return selected_rows[-1]["answer"][: size_bytes // 4]

    answers = _generate_until_size(size_bytes / 4, select_answer)
    remaining_bytes = int(size_bytes * 0.73)
    context, selected_iterator = [], iter(selected_rows)
    while remaining_bytes > 0:
        row = next(selected_iterator, None) or rng.choice(rows)
        context.append(" ".join(row["context"])[:remaining_bytes])
        remaining_bytes -= len(context[-1].encode()) + 1
    return Exchange(selected_rows[0]["query"][:200], context, _format_answer(rng, answers))


@cache
def build_exchanges(size_bytes=DEFAULT_SIZE_BYTES, data_directory=None):
    """Return distinct exchanges, up to 3,000 or 12 MB in total."""
    rng, count = random.Random(size_bytes), min(3000, _DISTINCT_BYTES // size_bytes)
    if data_directory:
        return [
            _assemble_exchange(rng, size_bytes, _read_rows(data_directory)) for _ in range(count)
        ]
    return [_generate_exchange(rng, size_bytes) for _ in range(count)]


def generate_events(count, size_bytes=DEFAULT_SIZE_BYTES, data_directory=None):
    """Yield encoded events, cycling through the exchanges. An id is a hexadecimal index."""
    bodies = [
        orjson.dumps({"request": exchange.build_request(), "response": exchange.build_response()})
        for exchange in build_exchanges(size_bytes, data_directory)[:count]
    ]
    for index, body in enumerate(islice(cycle(bodies), count)):
        yield b'{"event_id":"%032x",%b' % (index, body[1:])


if __name__ == "__main__":
    for line in generate_events(*map(int, sys.argv[1:3]), *map(Path, sys.argv[3:])):
        sys.stdout.buffer.write(line + b"\n")
