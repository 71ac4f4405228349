"""The zstd frames in which events and logs are stored.

One event is too short to compress by itself, so it refers to `dictionary.txt`. That file is part of
the stored format, and never changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

import zstandard
from zstandard import ZstdCompressionParameters, ZstdCompressor, ZstdDecompressor, ZstdError

ARCHIVE_LEVEL = 9
BYTES_A_CALL = 1 << 20

# Without its line ends, which a checkout may have converted.
SAMPLES = b"".join((files(__package__) / "dictionary.txt").read_bytes().splitlines())

_DICTIONARY = zstandard.ZstdCompressionDict(SAMPLES, zstandard.DICT_TYPE_RAWCONTENT)
_DICTIONARY.precompute_compress(level=3)

# Events differ in ids and times, amid long runs that repeat. Short matches in those do not pay.
_FOR_PACKS = ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_BTOPT,
    min_match=6,
    search_log=2,
    target_length=128,
    compression_level=ARCHIVE_LEVEL,
    write_checksum=True,
    write_content_size=True,
)


def compress_each(lines: Sequence[bytes]) -> list[bytes]:
    """In one call, since each gives up the GIL, and may wait milliseconds to get it back."""
    if not lines:
        return []
    frames = ZstdCompressor(dict_data=_DICTIONARY).multi_compress_to_buffer(list(lines))
    return [frames[n].tobytes() for n in range(len(frames))]


def compress(content: bytes) -> bytes:
    """For what is old enough to be worth the time."""
    return ZstdCompressor(ARCHIVE_LEVEL, write_checksum=True).compress(content)


def compress_pack(lines: bytes) -> bytes:
    """A tenth smaller than `compress` makes them, in five times as long."""
    return ZstdCompressor(compression_params=_FOR_PACKS).compress(lines)


def is_compressed(stored: bytes) -> bool:
    """Format 1 stored an event's JSON as it is."""
    return stored.startswith(zstandard.FRAME_HEADER)


def expand_each(stored: Iterable[bytes]) -> Iterator[bytes]:
    """A megabyte at a time. A damaged frame is given as it is, for its reader to refuse."""
    batch: list[bytes] = []
    room = BYTES_A_CALL
    for each in stored:
        batch.append(each)
        if (room := room - _expanded_size(each)) <= 0:
            yield from _expand(batch)
            batch, room = [], BYTES_A_CALL
    yield from _expand(batch)


def _expand(stored: list[bytes]) -> list[bytes]:
    if not (frames := list(filter(is_compressed, stored))):
        return stored
    try:
        found = ZstdDecompressor(_DICTIONARY).multi_decompress_to_buffer([*frames])
    except (ZstdError, ValueError):
        return stored if len(stored) == 1 else [_expand([each])[0] for each in stored]
    contents = (found[n].tobytes() for n in range(len(found)))
    return [next(contents) if is_compressed(each) else each for each in stored]


def _expanded_size(stored: bytes) -> int:
    try:
        return zstandard.frame_content_size(stored)
    except ZstdError:
        return len(stored)
