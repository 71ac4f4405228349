"""Which variables end up in text that a shell script runs as a program.

It works back from each such command, through pipes, substitutions and assignments, in any order.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from domain.parameters.shell_commands import Command
from domain.parameters.shell_syntax import Clause, Script, Word

_VARIABLE_ALONE = re.compile(r"""["']*+\s*+\$\{?(\w++)\}?["']*+(?![^\s;|&)`])""")
_SUBSTITUTION = re.compile(r'"?(?:[$<]?\(|`)')

# What a text comes from: a word, a variable, or a command's output. True if it begins the program.
_Origin = tuple[Word | str | Clause, bool]


class Programs:
    def __init__(self, script: Script) -> None:
        self.holding: set[str] = set()
        """The names whose value is part of a program."""
        self.beginning: set[str] = set()
        """Those whose value is its first word, and so chooses what runs."""
        self._code = code = script.code
        self._commands = {each: Command(code, each) for each in script.clauses}
        self._assigned: dict[str, list[Word]] = defaultdict(list)
        unvisited: list[_Origin] = []
        for command in self._commands.values():
            for name, word in command.assignments():
                self._assigned[name].append(word)
            words, runs_input = command.program()
            unvisited += _first_begins(words, command.name not in ("ssh", "su"))
            unvisited += _input_of(command, True) if runs_input else ()
        seen: set[_Origin] = set()
        while unvisited:
            if (origin := unvisited.pop()) not in seen:
                seen.add(origin)
                unvisited += self._behind(*origin)

    def _behind(self, origin: Word | str | Clause, begins: bool) -> Iterator[_Origin]:
        if isinstance(origin, str):
            self._note(origin, begins)
            yield from ((word, begins) for word in self._assigned.get(origin, ()))
        elif isinstance(origin, Word):
            first = _VARIABLE_ALONE.match(self._code, origin.start) if begins else None
            for name in origin.placeholders:
                self._note(name, bool(first and first[1] == name))
            yield from ((name, bool(first and first[1] == name)) for name in origin.variables)
            begins = begins and bool(_SUBSTITUTION.match(self._code, origin.start))
            yield from ((clause, begins) for clause in origin.commands)
        elif command := self._commands.get(origin):
            yield from _first_begins(command.printed(), begins)
            yield from ((clause, begins) for clause in command.body)
            yield from _input_of(command, begins) if command.prints_its_input else ()

    def _note(self, name: str, begins: bool) -> None:
        self.holding.add(name)
        if begins:
            self.beginning.add(name)


def _first_begins(words: list[Word], begins: bool) -> list[_Origin]:
    return [(word, begins and number == 0) for number, word in enumerate(words)]


def _input_of(command: Command, begins: bool) -> list[_Origin]:
    return [(each, begins) for each in (*command.input, command.piped_from) if each]
