"""Two weeks of decisions, between which a model upgrade takes one tenant from 4% to 40% stopped."""

from datetime import UTC, datetime, timedelta

from tests.support.audit import build_decision

UNTIL = datetime(2026, 1, 15, tzinfo=UTC)
COMPARE_OPTIONS = ["--compare", "7d", "--until", UNTIL.isoformat()]


def build_upgrade_decisions(tenants=("acme", "globex"), weekly_count=200):
    """The first tenant is affected. All are decided after both weeks, as in a backfill."""
    decisions = []
    for tenant in tenants:
        for index in range(2 * weekly_count):
            is_upgraded = index >= weekly_count
            is_stopped = index % 25 < (10 if is_upgraded and tenant == tenants[0] else 1)
            created_at = UNTIL - timedelta(weeks=2 - index / weekly_count)
            decision = build_decision(
                str(len(decisions)),
                "block" if is_stopped else "allow",
                "2026-02-01T00:00:00Z",
                created_at=created_at.isoformat(),
                model="gpt",
                response_model="gpt-new" if is_upgraded else "gpt-old",
                metadata={"tenant": tenant},
                details={"metrics": {"aggregate": 20 if is_stopped else 90}},
            )
            decisions.append(decision)
    return decisions
