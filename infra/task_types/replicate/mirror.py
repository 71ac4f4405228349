"""Keeping the target in step with the source.

Every commit leaves all tables as the source had them at one position, which it stores. So a table
that must be copied is copied in the transaction that brings the others up to its snapshot.
"""

import time
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from infra.task_types.replicate import layout
from infra.task_types.replicate.changes import REPLACED, Changes
from infra.task_types.replicate.logs.log import RESYNC, Chunk, Log, Reshaped, Shapes, Snapshot
from infra.task_types.replicate.progress import Progress
from infra.task_types.replicate.target import ASKED, TAKEN, Held, Known, State, Target
from infra.task_types.replicate.writing import Writer
from infra.worker.running import Halted, RunningTask

IDLE_SECONDS = 2.0
"""How often a position is stored that has moved with no change to the tables."""
HOLD_SECONDS, POLL_SECONDS = 60, 0.1


class Mirror:
    def __init__(self, task: RunningTask, log: Log, target: Target) -> None:
        self._task, self._log, self._target = task, log, target
        self._state = State(log.name, task.job.resyncs, None, {})
        self._shapes: Shapes = {}
        self._writers: dict[str, Writer] = {}
        self._progress = Progress(task, log)
        self._written: Counter[str] = Counter()
        self._stale: set[str] = set()
        self._doubted: set[str] = set()

    def run(self) -> None:
        self._target.take_over()
        self._start()
        is_held = False
        while True:
            try:
                if is_held:
                    is_held = False
                    self._hold()
                self._align()
                self._follow()
            except Reshaped as found:
                self._stale |= found.stale
                self._doubted |= found.doubted
            except Held:
                is_held = True
            self._target.close()
            self._written.clear()

    def _start(self) -> None:
        state, log, resyncs = self._target.state(), self._log, self._task.job.resyncs
        if state.position and state.resyncs == resyncs and state.log != log.name:
            raise Halted(f"The target was mirrored from {state.log}, not {log.name}. {RESYNC}")
        store = self._target.store
        current = {table: shape for table, shape in state.current.items() if store.has(table)}
        log.locate(store)
        self._target.close()
        if state.resyncs != resyncs or not state.position:
            position = state.position if state.log == log.name else None
            position = position and log.after_resync(position, current)
            tables = {
                table: known._replace(is_current=known.is_current and bool(position))
                for table, known in state.tables.items()
            }
            self._target.save(state := State(log.name, resyncs, position, tables))
            self._target.commit()
        log.start(state.position, current)

    def _align(self) -> None:
        """Give the target the tables that the source has now."""
        log, target = self._log, self._target
        log.publish(log.shapes())
        self._shapes = shapes = dict(log.shapes())
        store = target.begin()
        self._state = old = target.state()
        others, tables, stale = target.others(), {}, {}
        for table, shape in shapes.items():
            known, types = old.tables.get(table), layout.types_for(table, shape, log.settings)
            is_current = known is not None and known.is_current and store.has(table)
            if known and is_current and (cause := layout.misfit(store, table, known, shape, types)):
                if log.origin.topic or not layout.only_widens(known, shape, types):
                    raise Halted(f"{cause}, which {table} cannot follow. {RESYNC}")
                is_current = False
            is_made = layout.claim(store, table, known, others.get(table))
            tables[table] = Known(shape, types, is_made, is_current=True)
            if not (known and is_current) or self._must_copy(table, known):
                stale[table] = shape
        for name in layout.unused_types(tables, log.settings):
            log.note(f"`types` names {name}, which no table has yet.")
        target.close()  # a new slot waits for every open transaction, and this may be one
        for table, known in old.tables.items():
            if table not in tables:
                if known.is_current:
                    print(f"{known.shape.origin} is no longer followed. {table} stays as it is.")
                tables[table] = known._replace(is_current=False)
        self._state = new = old._replace(tables=tables)
        if stale or not old.position:
            self._task.report(phase="snapshot")
            asked_at = time.time()
            with log.snapshot(stale, is_first=not old.position) as snapshot:
                now = log.shapes()
                if any(now.get(table) != shape for table, shape in stale.items()):
                    raise Reshaped
                self._lay_out(old, stale)
                self._copy(snapshot, stale)
            if now == shapes and not log.origin.topic:
                self._progress.has_passed(asked_at)
        elif new != old:
            self._lay_out(old, {})
            self._commit_state(old.position)
        self._stale.clear()
        self._doubted.clear()

    def _must_copy(self, table: str, known: Known) -> bool:
        if known.shape == self._shapes[table]:
            return table in self._stale | self._doubted
        return table in self._stale or self._log.changed_unseen(known.shape, self._shapes[table])

    def _lay_out(self, old: State, stale: Shapes) -> None:
        """In MySQL this commits, so the state must first say what a kill would leave."""
        store, new = self._target.begin(), self._state.tables
        if store.ddl_commits:
            meanwhile = {
                table: old.tables.get(table, new[table])._replace(
                    is_made=new[table].is_made, is_current=False
                )
                for table in stale
            }
            self._target.save(old._replace(tables=old.tables | meanwhile))
        for table in self._shapes:
            if table in stale or old.tables[table] != new[table]:
                layout.lay_out(store, table, old.tables.get(table), new[table], self._log.settings)
        self._writers.clear()

    def _copy(self, snapshot: Snapshot, stale: Shapes) -> None:
        if others := {table: shape for table, shape in self._shapes.items() if table not in stale}:
            self._catch_up(others, snapshot.position)
        for table, shape in stale.items():
            show = partial(self._show_copy, table)
            count = self._writer(table).replace_all(snapshot.read(shape), show)
            self._show_copy(table, count)
            print(f"Copied {count:,} rows of {shape.origin} to {table}.")
        self._commit_state(snapshot.position)

    def _show_copy(self, table: str, count: int) -> None:
        self._written[table] = count
        self._progress.show(self._written)

    def _catch_up(self, shapes: Shapes, until: str) -> None:
        with self._chunks(shapes, until) as chunks:
            for chunk in chunks:
                self._apply(chunk)

    def _follow(self) -> None:
        log, target, stored_at = self._log, self._target, 0.0
        print(f"Following {len(self._shapes)} of its tables from {self._state.position}.")
        self._task.report(phase="following")
        with self._chunks(self._shapes, None) as chunks:
            for chunk in chunks:
                self._apply(chunk)
                if chunk.position is None:
                    continue
                is_due = time.monotonic() > stored_at + IDLE_SECONDS
                if target.is_writing or (is_due and chunk.position != self._state.position):
                    target.begin()
                    target.move_to(chunk.position)
                    self._commit(chunk.position)
                    stored_at = time.monotonic()
                with self._progress.probing() as is_probing:
                    if is_probing and (shapes := log.shapes()) != self._shapes:
                        self._note_marks(shapes, chunk.position)
                self._progress.reach(chunk.position, chunk.committed_at)

    def _note_marks(self, shapes: Shapes, position: str) -> None:
        """The stream can go on if only marks have changed, as they do with each TRUNCATE."""
        if shapes.keys() != self._shapes.keys():
            raise Reshaped
        tables = dict(self._state.tables)
        for table, new in shapes.items():
            old = self._shapes[table]
            if old._replace(marks=new.marks) != new or self._log.changed_unseen(old, new):
                raise Reshaped
            tables[table] = tables[table]._replace(shape=new)
        self._shapes, self._state = shapes, self._state._replace(tables=tables)
        self._target.begin()
        self._commit_state(position)

    def _hold(self) -> None:
        """Stop exactly at the snapshot of a comparison, until that has one of the target too."""
        target = self._target
        self._state = target.state()
        position, until = self._state.position or "", self._await_hold_other_than(ASKED)
        try:
            is_ahead = until not in ("", ASKED) and not self._log.has_reached(position, until)
            if (is_ahead or until == position) and target.set_hold(TAKEN + until, was=until):
                target.begin(despite_hold=True)
                self._catch_up(self._state.current, until)
                target.move_to(until)
                self._commit(until)
                self._await_hold_other_than(TAKEN + until)
        finally:
            target.release(until)

    def _await_hold_other_than(self, hold: str) -> str:
        give_up_at = time.monotonic() + HOLD_SECONDS
        while True:
            found, _ = self._target.hold()
            self._target.commit()
            if found != hold or time.monotonic() > give_up_at:
                return found
            time.sleep(POLL_SECONDS)

    def _apply(self, chunk: Chunk) -> None:
        for step in chunk.steps:
            writer = self._writer(step.table)
            if isinstance(step, Changes):
                writer.apply(step)
                self._written[step.table] += int((step.kinds != REPLACED).sum())
            else:
                writer.truncate()
        self._progress.show(self._written)

    def _writer(self, table: str) -> Writer:
        store = self._target.begin()
        if table not in self._writers or self._writers[table].store is not store:
            self._writers[table] = Writer(store, table, self._state.tables[table], self._log)
        return self._writers[table]

    def _commit_state(self, position: str) -> None:
        self._target.save(self._state._replace(position=position))
        self._commit(position)

    def _commit(self, position: str) -> None:
        self._target.commit()
        self._state = self._state._replace(position=position)
        self._log.confirm(position)
        self._progress.rows += self._written
        self._written.clear()

    @contextmanager
    def _chunks(self, shapes: Shapes, until: str | None) -> Iterator[Iterator[Chunk]]:
        """Each is read and parsed while the one before it is written."""

        def ahead(chunks: Generator[Chunk]) -> Iterator[Chunk]:
            coming = reader.submit(next, chunks, None)
            while chunk := coming.result():
                coming = reader.submit(next, chunks, None)
                yield chunk

        chunks = self._log.chunks(self._state.position or "", shapes, until)
        with closing(chunks), ThreadPoolExecutor(1) as reader:
            yield ahead(chunks)
