"""The files that a sync reads, as one table."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from domain.task_types.columns import TEXT
from domain.task_types.paths import WILDCARD, scheme_of
from domain.task_types.sync import NO_FORMAT, Origin, Sync
from infra.task_types.storage.fetching import Fetcher, absent
from infra.task_types.storage.listing import File, find, split
from infra.task_types.sync.files import read_file
from infra.task_types.sync.rows import Batch, Rows, common_type, require_distinct
from infra.worker.running import Failed

_MOST_SPOOLS = 200
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class FileSet:
    """It reads the `chosen` ones, in the order of their paths."""

    def __init__(self, sync: Sync, origin: Origin, fetcher: Fetcher) -> None:
        self._sync, self._origin, self.fetcher = sync, origin, fetcher
        self._path = path = origin.file or ""
        self.found = find(fetcher.storage, path)
        self.is_many = [file.path for file in self.found] != [path]
        if self.is_many:
            self.found = self._with_rows(self.found)
        if not (self.found or (sync.loads_new_files and _may_fill_later(path))):
            raise absent(path)
        self.chosen = self.found
        self._current: File | None = None
        self._rows_before, self._is_between = 0, False

    def read(self, stack: ExitStack, expected: Collection[str]) -> Rows:
        """`expected` are names that its columns are known to have."""
        opened: dict[File, Rows] = {}
        shapes = []
        self.fetcher.fetch_all([each for each in self.chosen if self._origin_of(each).file_format])
        for file in self.chosen:
            # JSON Lines and workbooks are read whole to find their types, and wait on the disk.
            is_spooled = self._origin_of(file).file_format in ("jsonl", "xlsx")
            stays_open = len(self.chosen) == 1 or (is_spooled and len(opened) < _MOST_SPOOLS)
            with ExitStack() as brief:
                rows = self._open(file, stack if stays_open else brief, expected)
            opened |= {file: rows} if stays_open else {}
            shapes.append(rows._replace(batches=()))
        self._current = None
        whole = self._united(shapes)
        return whole._replace(batches=self._batches(whole.names, opened, expected))

    def one_by_one(self, rows: Rows) -> Iterator[tuple[File, Rows]]:
        """Those of each file, out of `rows`, which have been made batch by batch from `read`."""
        batches = iter(rows.batches)
        for file in self.chosen:
            yield file, rows._replace(batches=takewhile(lambda _: not self._is_between, batches))
        next(batches, None)

    @contextmanager
    def blaming(self, file: File) -> Iterator[None]:
        """For work on a file that was read earlier."""
        current, self._current = self._current, file
        yield
        self._current = current

    def blamed(self, error: Failed) -> Failed:
        """With the file that was being read, and a row's number in that."""
        if not (self.is_many and self._current) or self._current.path in str(error):
            return error
        message = re.sub(
            r"^Row ([\d,]*\d)",
            lambda row: f"Row {int(row[1].replace(',', '')) - self._rows_before:,}",
            str(error),
        )
        return Failed(f"{self._current.path}: {message}", error.detail)

    def _with_rows(self, files: list[File]) -> list[File]:
        """Not the empty ones, the sync's own target, or a link to another of them."""
        folder = split(self._path)[0]
        if self.fetcher.storage.children(f"{folder}_delta_log/")[0]:
            raise Failed(
                f"{folder} is a Delta table, whose files also hold rows that were removed. "
                "Read it through an engine that knows its log."
            )
        target = _real((self._sync.to and self._sync.to.file) or "")
        links_first = sorted(files, key=lambda file: _real(file.path) == file.path)
        distinct = {_real(file.path): file for file in links_first if file.size}
        return sorted(file for real, file in distinct.items() if real != target)

    def _origin_of(self, file: File) -> Origin:
        return self._origin.replace(file=file.path)

    def _open(self, file: File, stack: ExitStack, expected: Collection[str]) -> Rows:
        self._current, self._rows_before = file, 0
        if not (origin := self._origin_of(file)).file_format:
            raise Failed(f"{NO_FORMAT} Or leave it out, with a pattern such as *.csv.")
        rows = read_file(origin, self.fetcher.fetch(file), stack, expected)
        require_distinct(rows.names)
        own = {name.casefold() for name in rows.names}
        folders = self._in_folders(file, expected)
        values = {name: folders[name] for name in folders if own and name.casefold() not in own}
        return rows._replace(
            names=[*rows.names, *values],
            types=[*rows.types, *[TEXT] * len(values)],
            batches=(
                [
                    *batch,
                    *(pa.repeat(pa.scalar(x, "string"), len(batch[0])) for x in values.values()),
                ]
                for batch in rows.batches
            ),
        )

    def _in_folders(self, file: File, expected: Collection[str]) -> dict[str, str | None]:
        """As in day=2027-01-04/. One that all the files are in counts only if it is asked for."""
        sync, base = self._sync, split(self._path)[0] if self.is_many else file.path
        asked = [*sync.columns.values(), *sync.partition, *sync.types, *sync.key]
        names = {name.casefold() for name in (*asked, *(expected if self.is_many else ()))}
        return {
            unquote(folder[1]): None if folder[2] == _NO_VALUE else unquote(folder[2])
            for folder in re.finditer(r"([^/=]+)=([^/]*)/", file.path)
            if folder.start() >= len(base) or unquote(folder[1]).casefold() in names
        }

    def _united(self, shapes: Sequence[Rows]) -> Rows:
        """A column may be new in a later file, but not gone from one."""
        if len(shapes) == 1:
            return shapes[0]
        fixed = {name.casefold() for name in self._sync.columns.values()}
        names: dict[str, str] = {}
        for file, shape in zip(self.chosen, shapes, strict=True):
            own = {name.casefold(): name for name in shape.names}
            for gone in () if shape.is_sparse else names.keys() - own.keys():
                if not fixed or gone in fixed:
                    raise Failed(
                        f"{file.path} has no column {names[gone][:100]!r}, unlike the files before "
                        "it. To do without that, list the others in `columns`."
                    )
            names |= {key: name for key, name in own.items() if key not in names}
        typed = [
            {n.casefold(): t for n, t in zip(*shape[:2], strict=True) if n not in shape.untyped}
            for shape in shapes
        ]
        return Rows(
            list(names.values()),
            [common_type({each[key] for each in typed if key in each}) for key in names],
            (),
            next((shape.delimiter for shape in shapes if shape.comma_is_likely), None),
            natives={name: x for shape in shapes for name, x in shape.natives.items()},
            is_sparse=any(shape.is_sparse for shape in shapes),
        )

    def _batches(
        self, names: list[str], opened: dict[File, Rows], expected: Collection[str]
    ) -> Iterator[Batch]:
        """An empty batch follows each file."""
        done, keys = 0, [name.casefold() for name in names]
        for file in self.chosen:
            start, self._is_between = done, False
            self._current, self._rows_before = file, 0
            with ExitStack() as stack:
                rows = opened.pop(file, None) or self._open(file, stack, expected)
                places = {name.casefold(): place for place, name in enumerate(rows.names)}
                for batch in rows.batches:
                    nulls, self._rows_before = pa.nulls(len(batch[0]), pa.string()), start
                    yield [batch[places[key]] if key in places else nulls for key in keys]
                    done, self._rows_before = done + len(nulls), 0
            self.fetcher.require_unchanged(file)
            self._is_between = True
            if names:
                yield [pa.array([], pa.string())] * len(names)
        self._current = None


def _may_fill_later(path: str) -> bool:
    """A folder that is not there is more likely a mistake. A bucket has no empty ones."""
    if scheme_of(path):
        return path.endswith("/") or bool(WILDCARD.search(path))
    return Path(split(path)[0]).is_dir()


def _real(path: str) -> str:
    return path if scheme_of(path) else os.path.realpath(path)
