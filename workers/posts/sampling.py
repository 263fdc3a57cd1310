"""Samples by a post's id alone, so that its edits and its delete go with it, in any process."""

import hashlib


def share_of(post_id: str, salt: object = 0) -> float:
    """A number from 0 to 1 that looks random."""
    return int.from_bytes(hashlib.blake2b(f"{salt}/{post_id}".encode(), digest_size=6).digest()) / (1 << 48)
