"""Which program runs a shell task, and what its pipes need under bash's `pipefail`."""

import re

from domain.parameters.placeholders import Edit, edited
from domain.parameters.shell_parser import parse
from domain.parameters.shell_syntax import Script

# No name at all stands for bash.
SHELLS = re.compile(r"|(?:a|ba|da|k|mk|z)?sh|busybox")

_SHEBANG = re.compile(r"#!([^\n]*?)(?:[ \t]#.*)?$", re.M)
_BEFORE_PROGRAM = re.compile(r"(?:.*/)?env|-.*|\w+=.*")

# Bash has no option for this, and a trap comes too late for `if a | grep -q b`. The producer runs
# in the background because `producer || …` would switch -e off inside it.
_BEFORE_PRODUCER = "{ ( "
_AFTER_PRODUCER = " ) <&0 & { set +x; } 2>/dev/null; wait $! || exit $(($? == 141 ? 0 : $?)); } "
# These list the state of the shell, which a further subshell would not have.
_LISTS_ITS_SHELL = re.compile(r"(?:jobs|trap)\b")


def shebang(code: str) -> list[str]:
    """The words of its first line, if that names a program."""
    found = _SHEBANG.match(code)
    return [word for word in found[1].split() if word != "-S"] if found else []


def program_in(command: list[str]) -> str:
    """Its name, without a folder or `env`."""
    words = (word for word in command if not _BEFORE_PROGRAM.fullmatch(word))
    return next(words, "").rpartition("/")[2]


def sparing_sigpipe(script: Script) -> str:
    """The code, in which a producer whose reader has left succeeds. Lines keep their numbers."""
    return edited(script.code, _around_producers(script, 0))


def sourced_files(script: Script) -> set[str]:
    """Their names, without folders."""
    return {
        script.code[file.start : file.end].strip("\"'").rpartition("/")[2]
        for command, file, *_ in (each.words for each in script.clauses if len(each.words) > 1)
        if command.literal(script.code) in (".", "source")
    }


def _around_producers(script: Script, offset: int) -> list[Edit]:
    code, edits = script.code, []
    last = min(at for at in (script.unread_from, script.exits_at, len(code)) if at is not None)
    for start, end in script.producers:
        if end <= last and not _LISTS_ITS_SHELL.match(code, start):
            edits.append(Edit(offset + start, offset + start, _BEFORE_PRODUCER))
            edits.append(Edit(offset + end, offset + end, _AFTER_PRODUCER))
    for command, text, *_ in (each.words for each in script.clauses if len(each.words) > 1):
        if text.end <= last and command.literal(code) in ("eval", "trap"):
            program = text.literal(code)
            if program and code[text.start : text.end] == f"'{program}'":
                edits += _around_producers(parse(program), offset + text.start + 1)
    return edits
