import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import HoaxwatchError
from workers.streams.ledger import MAX_METADATA_BYTES, Ledger


def test_the_stored_format():
    assert Ledger(10, [5, 7]).checkpoint() == (5, "hoaxwatch/1:2,3")
    assert Ledger(10).checkpoint() == (10, "hoaxwatch/1:")
    restored = Ledger.restore(5, "hoaxwatch/1:2,3")
    assert [offset for offset in range(5, 12) if restored.admit(offset)] == [5, 7, 10, 11]


def test_attempts_are_stored_in_place_of_the_comma():
    assert Ledger(10, [5, 7], {5: 2}).checkpoint() == (5, "hoaxwatch/1:2b3")
    assert Ledger.restore(5, "hoaxwatch/1:2,3d").inherited == {7: 4}


@given(st.dictionaries(st.integers(0, 2**62), st.integers(0, 4)), st.integers(1, 99))
def test_attempts_read_back_and_take_no_room(attempts, beyond):
    high = max(attempts, default=0) + beyond
    offset, metadata = Ledger(high, attempts, attempts).checkpoint()
    restored = Ledger.restore(offset, metadata)
    assert (restored.high, restored.unfinished) == (high, set(attempts))
    assert restored.inherited == {offset: count for offset, count in attempts.items() if count}
    assert len(metadata) <= len(Ledger(high, attempts).checkpoint()[1]) + 1


@pytest.mark.parametrize("metadata", [None, "", "another program's notes"])
def test_a_foreign_commit_resumes_at_its_offset(metadata):
    assert Ledger.restore(3, metadata).admit(3)


def test_a_later_format_is_not_guessed_at():
    with pytest.raises(HoaxwatchError, match="newer"):
        Ledger.restore(3, "hoaxwatch/2:abc")


@given(st.sets(st.integers(0, 200), max_size=60), st.integers(0, 2**32))
def test_every_offset_is_done_exactly_once_whatever_crashes(offsets, seed):
    rng, log, commit, done = random.Random(seed), sorted(offsets), (0, ""), []
    while len(done) < len(log):
        ledger, in_hand = Ledger.restore(*commit), []
        unread = [offset for offset in log if offset >= commit[0]]
        while rng.random() > 0.1:  # Else a crash.
            for _ in range(min(rng.randint(0, 6), len(unread))):
                if ledger.admit(offset := unread.pop(0)):
                    in_hand.append(offset)
            if unread:
                ledger.advance(rng.randint(0, unread[0]))
            finished = rng.sample(in_hand, rng.randint(0, len(in_hand)))
            in_hand = [offset for offset in in_hand if offset not in finished]
            ledger.finish(finished)
            if rng.random() < 0.1:
                break  # The transaction failed.
            commit, done = ledger.checkpoint(), done + finished
            assert all(offset in done for offset in log if offset < commit[0])
        left = Ledger.restore(*commit)
        assert [each for each in log if left.admit(each)] == [each for each in log if each not in done]
    assert sorted(done) == log


@pytest.mark.parametrize("gaps", [[1], [1, 2, 9, 10, 11, 99, 100], [10**15]])
def test_the_metadata_never_overflows_and_reading_goes_on_after_a_restart(gaps):
    rng, ledger, offset = random.Random(0), Ledger(), 0
    while not ledger.full:
        offset += rng.choice(gaps)
        ledger.admit(offset)
        assert len(ledger.checkpoint()[1]) <= MAX_METADATA_BYTES
    ledger.advance(2**63 - 1)
    assert MAX_METADATA_BYTES / 2 < len(ledger.checkpoint()[1]) <= MAX_METADATA_BYTES

    restored = Ledger.restore(*ledger.checkpoint())
    assert all(not restored.full and restored.admit(offset) for offset in sorted(ledger.unfinished))
    restored.finish(ledger.unfinished)
    assert not restored.full


def test_records_that_vanished_do_not_pin_the_commit():
    ledger = Ledger(10, [2, 5, 8])
    assert [ledger.unread_below(position) for position in (2, 6, 12)] == [0, 2, 5]
    assert ledger.admit(5)
    ledger.advance(10)
    ledger.finish([5])
    assert ledger.checkpoint()[0] == 10
    assert ledger.backlog(end=12) == 2
