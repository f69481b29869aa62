import json

from hypothesis import example, given
from hypothesis import strategies as st

from scoregate_processor.gateway.annotation import DecisionAnnotation
from scoregate_schemas import Decision, PolicyStamp

POLICY = PolicyStamp(name="test", version="1", fingerprint="")
ANNOTATION = DecisionAnnotation(
    Decision.model_construct(event_id="e1", verdict="allow", reason_code="ok", policy=POLICY)
)
TEXTS = st.sampled_from(["verdictan", "{", "}"]) | st.text()


@given(st.dictionaries(TEXTS, TEXTS | st.just({})), st.sampled_from([None, 2]))
@example({}, None)
def test_annotation_is_the_only_change_to_a_body(body, indent):
    annotated_json = ANNOTATION.add_to_json(json.dumps(body, indent=indent).encode() + b"\n")
    fields = json.loads(annotated_json, object_pairs_hook=list)
    assert [key for key, _ in fields].count("verdictan") == 1
    assert json.loads(annotated_json) == body | ANNOTATION.body_fields
