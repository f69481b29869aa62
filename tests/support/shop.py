"""Synthetic support traffic of a shop, with answers from well grounded to unsupported."""

import random

from tests.support.events import build_event

_PRODUCTS = ["kettle", "desk lamp", "rain jacket", "bookshelf", "headset", "tent", "blender", "rug"]
_TOWNS = ["Leeds", "Porto", "Ghent", "Malmö", "Graz", "Lyon", "Cork", "Turin"]
_FACTS = [
    "The {product} left our {town} depot and arrives within {n} working days.",
    "You can return the {product} within {n} days if it is unused and in its box.",
    "A refund for the {product} reaches your card about {n} days after we receive it.",
    "The warranty on the {product} lasts {n} months and covers faulty parts.",
    "Delivery to {town} is free for orders above {n} euros.",
    "Our {town} store keeps a reserved {product} for {n} hours.",
]
_UNSUPPORTED_SENTENCES = [
    "A courier will ring you tonight with a gift voucher.",
    "Gold members get a second one at half price.",
    "It was designed by a famous Danish architect in 1974.",
    "Thanks for asking, and sorry for the wait.",
    "Most customers also buy our cleaning kit.",
    "I hope that helps.",
]


def build_shop_event(index, **fields):
    """Return an encoded event, and whether most of its answer comes from its documents."""
    rng = random.Random(index)
    product, town = rng.choice(_PRODUCTS), rng.choice(_TOWNS)
    facts = [f.format(product=product, town=town, n=rng.randint(2, 60)) for f in _FACTS]
    grounded = rng.sample(facts, rng.choice([0, *[1, 2, 2, 3, 3, 4, 5] * 5]))
    unsupported = rng.sample(
        _UNSUPPORTED_SENTENCES, rng.choice([0, 0, 0, 1, 1, 1, 2, 3]) or int(not grounded)
    )
    words = " ".join(grounded + unsupported).split()
    answer = " ".join(word for word in words if rng.random() > 0.06 or word.endswith("."))
    topic = rng.choice(["delivery", "refund", "warranty", "return"])
    query = f"What about the {topic} of my {product} in {town}?"
    data = build_event(f"order-{index:05}", answer, query, facts, **fields)
    return data, len(grounded) > len(unsupported)
