"""How far the ledger has been, kept in the data folder, where the database cannot take it back."""

from contextlib import suppress
from typing import NamedTuple, Self

from domain.audit.checkpoints import Checkpoint
from domain.audit.findings import Unverified
from domain.audit.merkle import Frontier
from domain.installation.outages import EventSummary
from domain.kernel.model import Model
from infra.system.data_folder import DataFolder


class Mark(Model):
    size: int
    root: str | None
    """In hex. None if only the size was seen."""
    losses: int
    """How many had been accepted by then."""
    events: tuple[EventSummary, ...] = ()

    @classmethod
    def of(cls, tree: Frontier, losses: int = 0) -> Self:
        return cls(size=tree.size, root=tree.root().hex() if tree.size else None, losses=losses)

    def is_of(self, tree: Frontier) -> bool:
        return self.size == tree.size and self.root == Mark.of(tree).root


class KeptCheckpoint(NamedTuple):
    checkpoint: Checkpoint
    losses: int


class KeptMarks:
    """Each accepted loss begins a new checkpoint file, so the old one stays as evidence."""

    def __init__(self, folder: DataFolder, installation_id: str) -> None:
        self._folder = folder
        self._stem = f"checkpoint-{installation_id}"
        self._last_seen = folder.path / f"last-seen-{installation_id}"
        self._trusted = folder.path / f"trusted-{installation_id}"

    def checkpoint(self) -> KeptCheckpoint | None:
        files = {
            int(number or 0): file
            for file in self._folder.path.glob(f"{self._stem}*")
            if (number := file.name[len(self._stem) + 1 :]).isdecimal() or not number
        }
        if not files:
            return None
        note = files[max(files)].read_bytes().decode(errors="replace")
        return KeptCheckpoint(Checkpoint.claimed_by(note), max(files))

    def keep_checkpoint(self, note: str, losses: int) -> None:
        name = f"{self._stem}-{losses}" if losses else self._stem
        self._folder.write(self._folder.path / name, note)

    def keep(self, mark: Mark) -> None:
        self._folder.write(self._last_seen, mark.model_dump_json())

    def last_seen(self) -> Mark | None:
        with suppress(FileNotFoundError, ValueError):  # a damaged file shows no loss
            return Mark.model_validate_json(self._last_seen.read_bytes())
        return None

    def trust(self, tree: Frontier) -> None:
        self._folder.write(self._trusted, Mark.of(tree).model_dump_json())

    def trusted(self) -> Mark | None:
        """The part of the ledger that needs no MAC. None until a server has started here."""
        try:
            return Mark.model_validate_json(self._trusted.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            return Mark.of(Frontier())

    def keep_foreign(self, lines: list[bytes], number: int) -> None:
        text = "".join(f"{line.decode(errors='backslashreplace')}\n" for line in lines)
        self._folder.write(self._folder.path / f"foreign-events-{number}.jsonl", text)

    def last_signed(self) -> Mark | None:
        with suppress(Unverified):  # the notary reports a damaged one
            if kept := self.checkpoint():
                _, size, root = kept.checkpoint
                return Mark(size=size, root=root.hex(), losses=kept.losses)
        return None
