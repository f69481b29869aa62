"""The ACLs in docs/security.md are sufficient and required."""

import pytest

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import TOPIC_KINDS
from scoregate_processor.kafka.topic_reader import open_topic_reader
from scoregate_schemas.errors import ScoregateError
from tests.support.acls import DOCUMENTED_ACLS, AclWorkload
from tests.support.connections import get_error_message
from tests.support.events import build_event
from tests.support.stack import wait_until


def create_user_cluster(secured, prefix, acls):
    prefixed_acls = [
        (operation, resource, f"{prefix}.{name}") for operation, resource, name in acls
    ]
    return secured.create_user_cluster(prefixed_acls, topic_prefix=prefix)


@pytest.mark.parametrize("command", DOCUMENTED_ACLS)
def test_documented_acls_are_sufficient(secured, stack, prefix, command):
    workload = AclWorkload(stack.create_topics())
    with workload.run_command(
        command, create_user_cluster(secured, prefix, DOCUMENTED_ACLS[command])
    ) as is_finished:
        wait_until(lambda: is_finished() or "ACL" in workload.output)
    assert "ACL" not in workload.output


def test_a_worker_with_the_acls_for_prefixes_decides_them(secured, stack, prefix):
    acls = [("Read", "topic", "responses.prefixes"), ("Write", "topic", "decisions.prefixes")]
    cluster = create_user_cluster(secured, prefix, DOCUMENTED_ACLS["process"] + acls)
    with AclWorkload(stack.create_topics()).run_command("process", cluster):
        stack.produce_records("prefixes", [build_event("streamed")])
        [decision] = stack.read_values("prefix-decisions", 1)
    assert (decision["outcome"], decision["partial"]) == ("allow", True)


@pytest.mark.parametrize(
    ("command", "required_acl"),
    [
        pytest.param(command, acl, marks=() if command == "process" else pytest.mark.long)
        for command, acls in DOCUMENTED_ACLS.items()
        for acl in acls
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_each_documented_acl_is_required_and_reported(
    secured, stack, prefix, command, required_acl
):
    _, resource, name = required_acl
    acls = [acl for acl in DOCUMENTED_ACLS[command] if acl != required_acl] + [
        ("Describe", resource, name)
    ]
    workload = AclWorkload(stack.create_topics())
    with workload.run_command(command, create_user_cluster(secured, prefix, acls)):
        message = f"an ACL is missing on the {resource} {prefix}.{name.removesuffix('*')}"
        wait_until(lambda: message in workload.output, 20)


async def test_topic_creation_requires_only_create_and_describe(secured, prefix):
    describe, create = ("Describe", "topic", "responses"), ("Create", "topic", "responses")
    assert await get_error_message(create_user_cluster(secured, prefix, [describe])) == (
        f"the topic {prefix}.responses is missing and cannot be created: that needs the Create ACL"
    )
    message = await get_error_message(create_user_cluster(secured, prefix, [create]))
    assert message.endswith(f"an ACL is missing on the topic {prefix}.responses")
    others = [("Describe", "topic", kind) for kind in TOPIC_KINDS[:3]]
    await ensure_topics(create_user_cluster(secured, prefix, [create, *others]), "responses")
    await ensure_topics(create_user_cluster(secured, prefix, [describe]), "responses")


async def test_reader_distinguishes_unauthorized_topic_from_missing_topic(secured, prefix):
    with pytest.raises(ScoregateError, match=f"an ACL is missing on the topic {prefix}.decisions"):
        async with open_topic_reader(create_user_cluster(secured, prefix, []), "decisions"):
            pass
