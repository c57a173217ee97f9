"""The one notion of "the same context", for splitting, checking and refusing.

Two contexts are the same passage if they are equal but for case and spacing, or if they mostly overlap.
Overlap is found from shingles, the runs of 32 bytes in a text. Sorting all shingles brings equal ones
together, so no two passages are ever compared, and the time is close to linear.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

SHINGLE_BYTES = 32  # about seven English words, or eleven Chinese characters
SOURCE_SHARE = 0.2  # A copy is the same passage as each one that holds this share of it.
FEW_HOLDERS = 5  # Text that only so many passages hold is never boilerplate.
# Beyond this many shingles, a sample is kept. Their content picks it, so copies keep the same ones.
WANTED_SHINGLES, SPARSEST_SAMPLE = 2_000_000, 32
CHUNK_BYTES = 1 << 18

_OWNER_BITS = 24  # A shingle is one number: its hash, and below that the passage that holds it.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Likeness(NamedTuple):
    """One way of being a copy. Text that many passages hold is a template or a footer, and does not count."""

    found_elsewhere: float  # more than this share of a passage is in others
    boilerplate_share: float  # leaving aside text that more than this share of all passages hold


MOSTLY_THE_SAME, NEARLY_IDENTICAL = Likeness(0.5, 0.05), Likeness(0.9, 0.5)


def plain_text(text: str) -> bytes:
    """A text without its case and spacing."""
    return unicodedata.normalize("NFKC", text).casefold().encode().translate(None, b" \t\r\n\v\f")


def same_passages(contexts: Sequence[str]) -> np.ndarray:
    """A number for each context, from 0 up, which is equal for those that are the same passage."""
    numbers: dict[int, int] = {}
    spelling_of = []

    def distinct_texts() -> Iterator[bytes]:
        for text in map(plain_text, contexts):
            known = len(numbers)
            spelling_of.append(numbers.setdefault(xxhash.xxh3_128_intdigest(text), known))
            if len(numbers) > known:
                yield text

    one_in = min(1 + sum(map(len, contexts)) // WANTED_SHINGLES, SPARSEST_SAMPLE)
    shingles = np.concatenate([np.empty(0, np.uint64), *_shingles(distinct_texts(), one_in)])
    return joined(len(numbers), _copies(shingles, len(numbers)))[spelling_of]


def _shingles(texts: Iterable[bytes], one_in: int) -> Iterator[np.ndarray]:
    chunk, size, first = [], 0, 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if size >= CHUNK_BYTES:
            yield _chunk_shingles(chunk, first, one_in)
            chunk, size, first = [], 0, first + len(chunk)
    if chunk:
        yield _chunk_shingles(chunk, first, one_in)


def _chunk_shingles(texts: list[bytes], first_owner: int, one_in: int) -> np.ndarray:
    ends = np.cumsum([len(text) for text in texts])
    content = b"".join([*texts, bytes(8)])
    eights = np.ndarray(ends[-1], "<u8", content, strides=(1,))  # the eight bytes that begin at each byte
    starts = np.flatnonzero(eights * _MIXER <= np.uint64((2**64 - 1) // one_in))
    owners = np.searchsorted(ends, starts, "right")
    inside = starts + SHINGLE_BYTES <= ends[owners]
    starts, owners = starts[inside], owners[inside]
    hashes = np.zeros(len(starts), np.uint64)
    for offset in range(0, SHINGLE_BYTES, 8):
        hashes = (hashes ^ (hashes >> 29) ^ eights[starts + offset]) * _MIXER
    return hashes >> _OWNER_BITS << _OWNER_BITS | (owners + first_owner).astype(np.uint64)


def _copies(shingles: np.ndarray, count: int) -> Iterator[tuple[int, int]]:
    """The pairs of passages of which one is mostly a copy of the other."""
    if not len(shingles):
        return
    shingles.sort()
    shingles = shingles[np.r_[True, shingles[1:] != shingles[:-1]]]
    owners = (shingles & np.uint64(2**_OWNER_BITS - 1)).astype(np.int32)
    shingles >>= _OWNER_BITS
    begins = np.r_[True, shingles[1:] != shingles[:-1]]
    holders = np.diff(np.flatnonzero(np.r_[begins, True]))
    sizes = np.bincount(owners, minlength=count)
    for likeness in (MOSTLY_THE_SAME, NEARLY_IDENTICAL):
        most_holders = max(FEW_HOLDERS, likeness.boilerplate_share * count)
        shared = np.repeat((holders > 1) & (holders <= most_holders), holders)
        found_elsewhere = np.bincount(owners[shared], minlength=count)
        is_copy = (found_elsewhere > likeness.found_elsewhere * sizes) & (found_elsewhere > 1)
        # Each holder of a shingle is paired only with the one before it, which is enough to chain them all.
        follows = (shared & ~begins)[1:]
        numbered = owners[:-1][follows].astype(np.int64) * count + owners[1:][follows]
        pairs, common = np.unique(numbered, return_counts=True)
        first, second = np.divmod(pairs, count)
        needed = SOURCE_SHARE * sizes
        linked = (is_copy[first] & (common >= needed[first])) | (is_copy[second] & (common >= needed[second]))
        yield from zip(first[linked].tolist(), second[linked].tolist(), strict=True)


def joined(count: int, links: Iterable[tuple[int, int]]) -> np.ndarray:
    """For each of `count` things, the number of the group that `links` tie it into, in order of appearance."""
    leaders = list(range(count))

    def leader(member: int) -> int:
        while leaders[member] != member:
            leaders[member] = leaders[leaders[member]]
            member = leaders[member]
        return member

    for one, other in links:
        low, high = sorted((leader(one), leader(other)))
        leaders[high] = low
    return np.unique(np.array([leader(member) for member in range(count)], int), return_inverse=True)[1]
