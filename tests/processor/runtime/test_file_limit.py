import resource
from resource import RLIM_INFINITY

import pytest

from scoregate_processor.runtime.file_limit import raise_open_file_limit


@pytest.mark.parametrize(
    ("limits", "expected_calls"),
    [
        ((1024, 524_288), [(524_288, 524_288)]),
        ((256, RLIM_INFINITY), [(10_240, RLIM_INFINITY)]),
        ((65_536, RLIM_INFINITY), []),
        ((RLIM_INFINITY, RLIM_INFINITY), []),
    ],
)
def test_soft_limit_is_raised_and_never_lowered(monkeypatch, limits, expected_calls):
    calls = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    monkeypatch.setattr(resource, "setrlimit", lambda _, new_limits: calls.append(new_limits))
    raise_open_file_limit()
    assert calls == expected_calls
