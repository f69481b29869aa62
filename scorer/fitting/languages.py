"""`python -m fitting.languages` regenerates the generated files of every language."""

from pathlib import Path

import orjson
from model2vec import StaticModel

from fitting.cldr import build_cldr_tables
from fitting.thesaurus import build_thesaurus
from fitting.vocabulary import EMBEDDING_MODEL, build_lexicon
from scoregate_scorer.quality_metrics.language.model import (
    DATA_DIRECTORY,
    list_language_codes,
    load_language,
)

WORDNET_DIRECTORY = Path("/usr/share/wordnet")  # of Debian's wordnet-base


def main() -> None:
    for code in list_language_codes():
        tables = orjson.dumps(build_cldr_tables(code), option=orjson.OPT_SORT_KEYS)
        (DATA_DIRECTORY / f"{code}.cldr.json").write_bytes(tables)
    model = StaticModel.from_pretrained(EMBEDDING_MODEL)
    for code in list_language_codes():
        build_lexicon(load_language(code), model).write(DATA_DIRECTORY / f"{code}.lexicon")
    thesaurus = build_thesaurus(load_language("en"), WORDNET_DIRECTORY)
    thesaurus.write(DATA_DIRECTORY / "en.thesaurus.json")


if __name__ == "__main__":
    main()
