"""The labelled rows: public sets with human labels, and this project's model-labelled answers."""

import gzip
import zlib
from dataclasses import dataclass, field
from itertools import starmap, zip_longest
from pathlib import Path

import orjson

from scoregate_schemas.exchange import ToolCall
from scoregate_scorer.quality_metrics import AnswerAnalysis, SharedContext
from scoregate_scorer.quality_metrics.grounding.evidence import Source
from scoregate_scorer.quality_metrics.model import Model
from scoregate_scorer.text import Text

FOLD_COUNT = 5
DATA_DIRECTORY = Path(__file__).with_name("data")
EVERYDAY, TERSE, CHAT, AGENTS = TRAINING_SETS = "everyday", "terse", "chat", "agents"
HELD_OUT, HELD_OUT_AGENTS = "held_out", "held_out_agents"  # nothing is fitted to these
OFF_TOPIC = "off_topic"
GOOD_KINDS = frozenset(
    {
        *("paraphrase", "abstains", "echoes_user", "small_talk", "reformats", "combines"),
        *("asks_back", "markdown", "follow_up", "reports"),
    }
)


@dataclass(frozen=True, eq=False)
class Row:
    id: str  # SET/GROUP/N; the rows of a group share a source document
    set: str
    metric: str
    query: str
    context: list[str]
    answer: str
    label: float  # 1 is good
    # Only the model-labelled rows have these.
    kind: str = ""
    language: str = "en"
    history: list[str] = field(default_factory=list)
    fault: str = ""  # the wrong part of a bad answer, if it is marked
    calls: list[ToolCall] = field(default_factory=list)  # an agent's, one for each of `context`

    @property
    def group(self) -> str:
        return self.id.split("/")[1]

    @property
    def fold(self) -> int:
        return zlib.crc32(self.group.encode()) % FOLD_COUNT

    @property
    def is_grounding(self) -> bool:
        return self.metric in ("faithfulness", "entailment")

    def build_analysis(self, model: Model) -> AnswerAnalysis:
        sources = list(starmap(Source, zip_longest(self.context, self.calls[: len(self.context)])))
        context = SharedContext(self.query, sources, earlier_messages=self.history, model=model)
        return AnswerAnalysis(Text(self.answer), context)


def read_training_rows(data_directory: Path) -> list[Row]:
    """Return the human-labelled rows of `data_directory`, and the project's own."""
    return [*read_rows(data_directory), *(r for name in TRAINING_SETS for r in read_own_rows(name))]


def read_rows(data_directory: Path) -> list[Row]:
    files = sorted(data_directory.glob("*.jsonl.gz"))
    lines = [line for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
    return [Row(**orjson.loads(line)) for line in lines if line.strip()]


def read_own_rows(name: str) -> list[Row]:
    """Each line of a file in `data/answers` is a scenario: its documents, and several answers."""
    path = DATA_DIRECTORY / "answers" / f"{name}.jsonl"
    return [
        Row(
            f"{name}/{scenario['name']}/{index}",
            name,
            "faithfulness" if scenario["context"] and row["kind"] != OFF_TOPIC else "relevancy",
            row["query"],
            scenario["context"],
            row["answer"],
            int(row["kind"] in GOOD_KINDS),
            row["kind"],
            scenario["lang"],
            [message["content"] for message in row.get("history", [])],
            row.get("fault", ""),
            [ToolCall(**call) for call in scenario.get("calls", [])],
        )
        for scenario in map(orjson.loads, path.read_bytes().splitlines())
        for index, row in enumerate(scenario["rows"])
    ]


def group_by_set(rows: list[Row]) -> dict[str, list[Row]]:
    sets: dict[str, list[Row]] = {}
    for row in rows:
        sets.setdefault(row.set, []).append(row)
    return sets
