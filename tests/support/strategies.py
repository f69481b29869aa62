"""Inputs for the fuzz tests: JSON that is near enough to a provider's to get deep into a reader."""

from hypothesis import strategies as st

any_text = st.text(st.characters() | st.sampled_from("\ud83d\ude00\\u"))

_WORDS = """
choices message delta content text type role user assistant refusal output input messages
tool_calls function function_call name arguments index id audio transcript reasoning summary
thinking verdictan context_documents industry model tools status finish_reason logprobs response
item custom output_text response.completed response.output_text.delta response.output_item.done
usage trajectory trace spans latency_ms cost parameters incomplete incomplete_details
instructions server_url
"""
words = st.sampled_from(_WORDS.split())

_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.just(0.5) | words | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)


@st.composite
def generate_mutations(draw, body):
    """A copy of a real body in which one value is replaced or added."""
    if isinstance(body, dict) and draw(st.integers(0, 5)):
        key = draw(st.sampled_from(sorted(body)) if body and draw(st.integers(0, 4)) else words)
        return body | {key: draw(generate_mutations(body.get(key)))}
    if isinstance(body, list) and body and draw(st.integers(0, 5)):
        at = draw(st.integers(0, len(body) - 1))
        return [*body[:at], draw(generate_mutations(body[at])), *body[at + 1 :]]
    return draw(_values)
