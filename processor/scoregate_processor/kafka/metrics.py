"""The metrics of a consumer group's member."""

from prometheus_client import Counter, Gauge

LAG = Gauge(
    "scoregate_lag_records",
    "Records not yet finished, on the partitions that this process holds.",
    ["group", "topic", "partition"],
)
IN_FLIGHT = Gauge("scoregate_in_flight_records", "Records taken and not yet finished.", ["group"])
REBALANCES = Counter("scoregate_rebalances", "Assignments received.", ["group"])
LOST_RECORDS = Counter(
    "scoregate_retention_lost_records",
    "Records that retention removed before the group read them.",
    ["group", "topic"],
)
