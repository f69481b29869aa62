import pytest

from scoregate_processor.client.admission_controller import (
    AdmissionController,
    AdmissionLimits,
    OverloadedError,
)


def build_controller(refusals, unpublished_bytes=0, **limits):
    return AdmissionController(
        20,
        AdmissionLimits(**limits),
        get_unpublished_bytes=lambda: unpublished_bytes,
        count_refusal=refusals.append,
    )


def test_request_limit_refuses_until_a_reservation_closes():
    controller = build_controller(refusals := [], max_requests=1)
    with controller.admit(0, requires_decision=False), pytest.raises(OverloadedError):
        controller.admit(0, requires_decision=False)
    controller.admit(0, requires_decision=False)
    assert refusals == ["requests"]


def test_held_and_unpublished_bytes_share_the_memory_limit():
    controller = build_controller(refusals := [], unpublished_bytes=30, max_held_bytes=100)
    with controller.admit(0, requires_decision=True) as reservation:
        reservation.reserve(70)
        with pytest.raises(OverloadedError):
            reservation.reserve(1)
        reservation.release(10)
        reservation.reserve(10)
    reservation.close()
    assert refusals == ["memory"]
    assert controller.held_bytes == controller.request_count == controller.provider_call_count == 0


def test_full_publish_queue_refuses_only_requests_that_require_a_decision():
    controller = build_controller(refusals := [], unpublished_bytes=65 * 2**20)
    controller.admit(0, requires_decision=False)
    with pytest.raises(OverloadedError, match="overload"):
        controller.admit(0, requires_decision=True)
    assert refusals == ["kafka"]
