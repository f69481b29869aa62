"""Access to what the choices of one event share."""

from collections.abc import Callable, Hashable

from scoregate_scorer.answer import Answer
from scoregate_scorer.errors import NotApplicableError


def compute_once[Value](answer: Answer, key: Hashable, compute: Callable[[], Value]) -> Value:
    """Return `compute()`, which must not depend on the choice, calling it once for each event."""
    cache = answer.context.cache
    if key not in cache:
        cache[key] = compute()
    value: Value = cache[key]
    return value


def require_documents(answer: Answer) -> list[str]:
    """Like `require_readable_documents`, but also skip the check if any part is unreadable."""
    if answer.context.is_partly_unreadable:
        raise NotApplicableError("a part of the context is unreadable")
    return require_readable_documents(answer)


def require_readable_documents(answer: Answer) -> list[str]:
    """Return the texts of the context documents, or skip the check if there are none."""
    if not answer.documents:
        raise NotApplicableError("the request has no context")
    return compute_once(
        answer, require_documents, lambda: [document.text for document in answer.documents]
    )
