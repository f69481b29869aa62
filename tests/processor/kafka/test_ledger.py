from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.kafka.ledger import Ledger


@given(st.lists(st.integers(0, 99), unique=True, min_size=1), st.randoms(use_true_random=False))
def test_committable_offset_is_oldest_unfinished_offset(offsets, random):
    ledger, unopened, unfinished = Ledger(), sorted(offsets), []
    assert ledger.committable_offset is None
    while unopened or unfinished:
        if unopened and (not unfinished or random.random() < 0.6):
            unfinished.append(newest_offset := unopened.pop(0))
            ledger.open_record(newest_offset, 5)
        else:
            offset = unfinished.pop(random.randrange(len(unfinished)))
            assert (ledger.close_record(offset), ledger.close_record(offset)) == (5, None)
        assert ledger.committable_offset == min(unfinished, default=newest_offset + 1)
