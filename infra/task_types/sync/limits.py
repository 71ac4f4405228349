"""Values that a column would take without a word, and keep as something else."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from infra.task_types.sync.rows import Array, Batch, Rows, refusal
from infra.task_types.sync.spelling import OR_ROUNDED
from infra.worker.running import Failed


class Limit(NamedTuple):
    cause: str
    suspects: str
    """A pattern. The texts that it finds are altered, unless `altered` picks among them."""
    altered: Callable[[Array], Iterator[str]] | None = None
    then: "Limit | None" = None
    can_be_waived: bool = False
    """By `text` in `types`, though its column's values travel as text anyway."""

    def links(self) -> list["Limit"]:
        return [self, *(self.then.links() if self.then else [])]

    def breaches(self, texts: Array) -> Iterable[str]:
        suspects = texts.filter(pc.match_substring_regex(texts, self.suspects))
        return self.altered(suspects) if self.altered else suspects[:1].to_pylist()

    def require(self, column: str, texts: Array, done: int) -> None:
        for limit in self.links():
            for text in limit.breaches(texts):
                raise refusal(done + pc.index(texts, text).as_py() + 1, column, text, limit.cause)


def chained(limits: Iterable[Limit | None]) -> Limit | None:
    found = None
    for link in reversed([link for limit in limits if limit for link in limit.links()]):
        found = link._replace(then=found)
    return found


def within(
    limits: Mapping[str, Limit | None], generated: Collection[str], rows: Rows
) -> Iterator[Batch]:
    """The `generated` columns would put a value of their own for a null."""
    done = 0
    for batch in rows.batches:
        for name, texts in zip(rows.names, batch, strict=True):
            if limit := limits[name]:
                limit.require(name, texts, done)
            if name in generated and texts.null_count:
                raise Failed(
                    f"Row {done + pc.index(texts.is_null(), True).as_py() + 1:,}, column {name}: "
                    "there is no value, and the target would make one up. If it should, leave the "
                    "column out in `columns`."
                )
        done += len(batch[0])
        yield batch


def where(is_altered: Callable[[str], bool]) -> Callable[[Array], Iterator[str]]:
    return lambda texts: filter(is_altered, texts.to_pylist())


def sizes_in(native: str) -> list[int]:
    """Those in the brackets of a type, as in numeric(12,2)."""
    found = re.search(r"\(([-\d, ]+)\)", native)
    return list(map(int, found[1].split(","))) if found else []


def second_digits(digits: int) -> Limit:
    cause = f"has more digits of a second than the {digits} that its column keeps. {OR_ROUNDED}"
    return Limit(cause, rf":\d\d\.\d{{{digits}}}\d*[1-9]")


def places(scale: int) -> Limit:
    """For a column of numbers that `ColumnType` does not describe. The scale may be negative."""

    def is_rounded(text: str) -> bool:
        if not re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d{1,6})?", text):
            return False
        _, digits, exponent = Decimal(text).as_tuple()
        extra = -scale - int(exponent)
        return extra > 0 and any(digits[-extra:])

    cause = f"would be rounded to {scale} places. {OR_ROUNDED}"
    suspects = rf"\.\d{{{scale}}}\d*[1-9]|\d[eE]" if scale >= 0 else ""
    return Limit(cause, suspects, where(is_rounded))


def length(most: int) -> Limit:
    """Any other excess is an error to the engine too."""
    cause = f"is longer than the {most} characters that its column keeps. Make that wider."
    return Limit(cause, r"\s$", where(lambda text: len(text) > most))


def _float(width: Any, suspects: str) -> Limit:
    def altered(texts: Array) -> Iterator[str]:
        """A float may be written with the fewest digits that tell it apart, or with more."""
        values = texts.cast(width)
        shortest = values.cast(pa.string())
        differs = pc.not_equal(texts, shortest)
        columns = (each.filter(differs).to_pylist() for each in (texts, values, shortest))
        for text, value, short in zip(*columns, strict=True):
            meant = Decimal(text)
            digits = len(meant.as_tuple().digits)
            if meant not in (Decimal(short), Decimal(f"{value:.{digits - 1}e}")):
                yield text

    return Limit(
        f"would be rounded as a float of {width.bit_width} bits. {OR_ROUNDED}", suspects, altered
    )


SINGLE = _float(pa.float32(), r"\d[eE]|(\d\.?){7}")
DOUBLE = _float(pa.float64(), r"\d[eE]|(\d\.?){16}")
