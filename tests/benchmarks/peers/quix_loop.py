"""A Quix Streams application equivalent to a worker. Arguments: BROKERS FROM_TOPIC TO_TOPIC."""

import sys

from quixstreams import Application
from rules import get_outcome


def run_application(check_answer):
    """`check_answer` takes a request and an answer, and returns the failed rules and the scores."""

    def build_decision(event):
        answer = event["response"]["choices"][0]["message"]["content"]
        failed_rules, metrics = check_answer(event["request"], answer)
        details = {"failures": failed_rules, "metrics": metrics}
        return {
            "event_id": event["event_id"],
            "outcome": get_outcome(failed_rules),
            "details": details,
        }

    brokers, source_topic, sink_topic = sys.argv[1:]
    app = Application(
        brokers,
        consumer_group=sink_topic,
        auto_offset_reset="earliest",
        auto_create_topics=False,
        loglevel="WARNING",
        producer_extra_config={"acks": "all", "compression.type": "zstd", "linger.ms": 20},
    )
    app.dataframe(app.topic(source_topic)).apply(build_decision).to_topic(app.topic(sink_topic))
    app.run()
