"""Seeded events whose ids, times, models, tenants, users and texts vary as live traffic does."""

import random
import string
from datetime import UTC, datetime, timedelta

from scoregate_schemas.codec import encode_json
from tests.benchmarks.inputs import build_exchanges

_MODELS = {
    "gpt-4o-mini": "gpt-4o-mini-2024-07-18",
    "gpt-4o": "gpt-4o-2024-11-20",
    "support-large": "support-large-v7",
}
_ID_CHARS = string.ascii_letters + string.digits
_EVENTS_PER_SECOND = 580  # 50 million a day


def generate_varied_events(count, size_bytes=2000):
    """Yield encoded events that end at about the present time."""
    rng, exchanges = random.Random(19), build_exchanges(size_bytes)
    time = datetime.now(UTC) - timedelta(seconds=count / _EVENTS_PER_SECOND)
    for _ in range(count):
        exchange, model = rng.choice(exchanges), rng.choice(list(_MODELS))
        time += timedelta(seconds=rng.expovariate(_EVENTS_PER_SECOND))
        response_id = "chatcmpl-" + "".join(rng.choices(_ID_CHARS, k=29))
        metadata = {
            "tenant": f"tenant-{int(rng.paretovariate(0.7)) % 200}",
            "user": f"u{rng.randrange(1_000_000)}",
            "route": rng.choice(["chat", "search", "email", "agent"]),
        }
        yield encode_json(
            {
                "event_id": f"{rng.getrandbits(128):032x}",
                "created_at": time,
                "metadata": metadata,
                "request": exchange.build_request() | {"model": model},
                "response": exchange.build_response()
                | {"id": response_id, "model": _MODELS[model]},
            }
        )
