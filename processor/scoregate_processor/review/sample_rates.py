"""Each policy's false positive and true positive rate, from the labels of the random sample."""

from collections import Counter, defaultdict
from typing import NamedTuple

from sqlalchemy import func, select

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.lookup import find_by_seqs
from scoregate_processor.audit.tables import decisions, labels
from scoregate_processor.labels.rates import Rate
from scoregate_schemas import PolicyStamp


class PolicyRates(NamedTuple):
    policy: PolicyStamp
    false_positives: Rate  # of the good answers
    true_positives: Rate  # of the bad answers


def fetch_sample_rates(database: Database) -> list[PolicyRates]:
    """List each version of a policy apart, starting with the one that decided most recently."""
    columns = decisions.c
    keys = columns.policy_fingerprint, labels.c.label, columns.outcome
    query = (
        select(*keys, func.count(), func.max(columns.seq))
        .join_from(labels, decisions, columns.seq == labels.c.decision_seq)
        .where(labels.c.origin == "sample")
        .group_by(*keys)
    )
    answer_counts = defaultdict[str, Counter[str]](Counter)
    stopped_counts = defaultdict[str, Counter[str]](Counter)
    last_seqs: dict[str, int] = {}
    with database.open_connection() as connection:
        for key, label, outcome, count, last_seq in connection.execute(query):
            answer_counts[key][label] += count
            stopped_counts[key][label] += count * (outcome != "allow")
            last_seqs[key] = max(last_seq, last_seqs.get(key, 0))
    keys_by_seq = {seq: key for key, seq in last_seqs.items()}
    rates = []
    for seq, decision in sorted(find_by_seqs(database, keys_by_seq), reverse=True):
        stopped, total = stopped_counts[keys_by_seq[seq]], answer_counts[keys_by_seq[seq]]
        good, bad = (Rate(stopped[label], total[label]) for label in ("good", "bad"))
        rates.append(PolicyRates(decision.policy, good, bad))
    return rates
