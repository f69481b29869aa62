"""The schema and the join statements of the result store."""

from scoregate_processor.replay.decision_summary import POLICY_NAME_SQL
from scoregate_processor.replay.result_rows import RecordedRow, ResultRow

STORE_VERSION = 4  # part of a state file's name, so a file with other columns is never resumed
# Rows are appended and then sorted once, because an index on hashes would write a page per row.
CREATE_TABLES = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA temp_store = FILE;
    PRAGMA temp.journal_mode = OFF;
    ATTACH ':memory:' AS batch;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS parameters (json);
    CREATE TABLE IF NOT EXISTS results ({", ".join(ResultRow._fields)});
    CREATE TEMP TABLE recorded ({", ".join(RecordedRow._fields)});
    CREATE TEMP TABLE baseline (
        event_hash PRIMARY KEY, event_id, summary, timestamp_ms, last_partition
    ) WITHOUT ROWID;
    CREATE TEMP TABLE claimed (event_hash PRIMARY KEY) WITHOUT ROWID;
    CREATE TEMP TABLE duplicates (event_hash, partition, offset);
    COMMIT;
"""
# The result must not depend on the order of the rows, which differs from run to run. An event's
# decisions are ordered by offset within a partition, and by timestamp between partitions. Its
# position is that of its copy with the lowest `rank`.
_RANK_SQL = "offset * 65536 + partition"
JOIN_BY_HASH = f"""
    INSERT INTO baseline
        SELECT event_hash, event_id, summary, timestamp_ms, partition FROM recorded WHERE true
        ORDER BY event_hash, partition, offset, timestamp_ms
        ON CONFLICT DO UPDATE SET
            summary = iif(excluded.timestamp_ms < timestamp_ms, excluded.summary, summary),
            timestamp_ms = min(excluded.timestamp_ms, timestamp_ms),
            last_partition = excluded.last_partition
        WHERE excluded.last_partition != last_partition;
    CREATE TEMP TABLE joined AS
        SELECT event_hash, partition, offset, min({_RANK_SQL}) AS rank, event_id, new_summary,
            profile, scores, unscored_indices, claim_details, error, tenant, response_id, segment,
            coalesce(
                old_summary, (SELECT summary FROM baseline WHERE event_hash = results.event_hash)
            ) AS old_summary
        FROM results WHERE skip_reason IS NULL GROUP BY event_hash;
    UPDATE joined SET partition = copies.partition, offset = copies.offset
    FROM (
        SELECT event_hash, partition, offset, min({_RANK_SQL}) AS rank
        FROM duplicates GROUP BY event_hash
    ) AS copies
    WHERE EXISTS (SELECT 1 FROM duplicates)
        AND copies.event_hash = joined.event_hash AND copies.rank < joined.rank;
"""
FIND_UNMATCHED = """
    CREATE TEMP TABLE unmatched AS
        SELECT event_id, count(*) AS event_count FROM joined
        WHERE old_summary IS NULL AND error IS NULL
            AND event_hash NOT IN (SELECT event_hash FROM baseline)
        GROUP BY event_id
"""
# An id need not be unique. Its decisions are used only if no event has their hash, if there is one
# for each event with that id, and if they all agree.
JOIN_BY_EVENT_ID = """
    CREATE TEMP TABLE id_matches AS
        SELECT event_id, min(summary) AS summary,
            iif(count(*) = 1, min(event_hash), NULL) AS event_hash
        FROM baseline JOIN unmatched USING (event_id)
        WHERE event_hash NOT IN (SELECT event_hash FROM results)
        GROUP BY event_id
        HAVING min(summary) = max(summary)
            AND count(summary) = count(*) AND count(*) >= min(event_count)
"""
APPLY_ID_MATCHES = """
    UPDATE joined
    SET old_summary = summary, event_hash = coalesce(id_matches.event_hash, joined.event_hash)
    FROM id_matches
    WHERE joined.event_id = id_matches.event_id
        AND joined.event_hash NOT IN (SELECT event_hash FROM baseline)
"""
# Among several tenants, an event that names no policy belongs to the one that decided it.
DELETE_DEFAULT_TENANT = f"""
    DELETE FROM joined
    WHERE tenant IS NULL AND {POLICY_NAME_SQL.format("old_summary")} != :name
        AND EXISTS (SELECT 1 FROM results WHERE tenant = :name AND skip_reason IS NOT 'tenant')
"""
COUNT_SKIPPED = """
    SELECT tenant, count(DISTINCT event_hash) FROM results
    WHERE skip_reason = 'tenant' GROUP BY tenant
"""
COUNT_FILTERED = "SELECT count(DISTINCT event_hash) FROM results WHERE skip_reason = 'filter'"
# Keys such as user ids can make as many segments as events, so these are sorted on disk.
COUNT_SEGMENTS = "SELECT count(DISTINCT segment) FROM joined"
COUNT_SEGMENT_PAIRS = """
    SELECT segment, old_summary, new_summary, count(*) FROM joined WHERE segment IS NOT NULL
    GROUP BY segment, old_summary, new_summary ORDER BY segment, old_summary, new_summary
"""
SELECT_IDENTIFIED = """
    SELECT rowid, event_id, response_id, old_summary, new_summary, scores
    FROM joined WHERE error IS NULL
"""
SELECT_CHANGES = """
    SELECT rowid, event_id, event_hash, partition, offset,
        old_summary, new_summary, scores, claim_details, segment
    FROM joined
"""
