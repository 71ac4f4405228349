"""Outside values in shell code.

A value is never written into the script, only a reference to it, and bash does not parse what a
reference expands to. The exceptions are arithmetic, and commands that take a program as text:
there, the value has to be one that cannot do harm, and can never be the command. A value that
holds a substitution reaches only a script that `shell_safety` knows to be safe throughout.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256

from domain.kernel.errors import Problem, refuse_any
from domain.parameters.misspellings import STEPPED
from domain.parameters.placeholders import (
    LITERAL,
    LITERAL_OPENER,
    NAME,
    Edit,
    Placeholder,
    edited,
    unwrapped,
)
from domain.parameters.shell_parser import parse
from domain.parameters.shell_programs import Programs
from domain.parameters.shell_safety import BASH_VARIABLE, first_unknown
from domain.parameters.shell_syntax import HereDocument, Script, ShellPlaceholder
from domain.parameters.strict_shell import program_in, shebang, sourced_files

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")
_PLAIN = re.compile(r"(?!.*--)[\w.,:/@+-]*|[0-9-]{10} [0-9:.+-]+")
_ASSIGNMENT = re.compile(
    r"""(?<![\w$-]) (\w++) (?:\+?=|\[) | \$\{ (\w++) :?= | \b (?:for|select) [ \t]++ (\w++)
      | \b printf [ \t]++ -v [ \t]++ (\w++)
      | \b (?:read|readarray|mapfile|getopts|local|declare|typeset|export) [ \t] ([^\n;|&<]*+)""",
    re.X,
)
_OPERAND = re.compile(r"(?<!\w)(?<!\{#)[A-Za-z_]\w*+")
_SUBSTITUTION = re.compile(r"""`|[<>]\(|\$["'\\]*+[({\[]|\$'\\|\$\\\n""")
_FIRST_UNSET = re.compile(r"(?:\s|#.*+)*+unset((?: ++[A-Za-z_]\w*+)++) *+(?:[;\n]|(?<= )#)", re.A)

# A submit, or a start, asks several questions about one script.
_parsed = lru_cache(maxsize=2)(parse)


def placeholders(code: str) -> Sequence[Placeholder]:
    return _parsed(code).placeholders


def unguarded(code: str) -> Sequence[Placeholder]:
    """A shell stops by itself at a name that is not set, but inside `$(…)` that ends only the
    substitution. A sourced file could set any name. It takes the step in `${day-1}` for a default.
    """
    script, inside = _parsed(code), bytearray(len(code))
    for start, end in () if sourced_files(script) else script.substitutions:
        inside[start:end] = b"\1" * (end - start)
    return [
        found
        for found in script.placeholders
        if inside[found.start] or not found.is_expanded or STEPPED.fullmatch(found.text)
    ]


def never_expanded(code: str) -> set[str]:
    """The placeholders in quotes that no inner shell takes off."""
    script = _parsed(code)
    return {p.text for p in script.placeholders if not p.is_expanded} - Programs(script).holding


def assigned_names(code: str) -> set[str]:
    targets = " ".join(target for groups in _ASSIGNMENT.findall(code) for target in groups)
    return set(NAME.findall(re.sub(r"\$\{?[\w-]+", " ", targets)))


def run_as_code(code: str) -> set[str]:
    """The names that no value from outside may fill."""
    return Programs(_parsed(code)).beginning


def refer_to(code: str, outside: Mapping[str, str]) -> str:
    script = _parsed(code)
    used = [found for found in script.placeholders if found.text in outside]
    refuse_any(
        Problem(f"The parameter {name!r} {cause}", ("params", name))
        for name, cause in dict(_hazards(script, used, outside)).items()
    )
    edits = [Edit(found.start, found.end, _reference(found)) for found in used]
    if used:
        edits.append(_copies(code, used))
    for at in (start + len(LITERAL_OPENER) for start in script.literals):
        edits.append(Edit(at, at, "\\" if code[at] == "$" else ""))
    taken = {found.start for found in used} | {found.start() for found in LITERAL.finditer(code)}
    documents = {found.document.opening: found.document for found in used if found.document}
    delimiter = f"FLOWLEDGER_END_{sha256(code.encode(errors='replace')).hexdigest()[:12]}"
    for document in documents.values():
        edits += _unquoted(code, document, delimiter, taken)
    return unwrapped(edited(code, edits))


def _copy_of(name: str) -> str:
    return f"FLOWLEDGER_PARAM_{name}"


def _copies(code: str, used: list[ShellPlaceholder]) -> Edit:
    """Like a pasted value, a copy is unmoved when the script assigns to the same name."""
    names = dict.fromkeys(found.text for found in used)
    copies = " ".join(f'{_copy_of(name)}="${name}"' for name in names)
    # It shares the first line, so that errors keep their line numbers.
    start = code.find("\n") + 1 if code.startswith("#!") else 0
    return Edit(start, start, f"export {copies}; ")


def _reference(found: ShellPlaceholder) -> str:
    copy = _copy_of(found.text)
    if found.quote:
        return f'\'"${copy}"{found.quote}'
    if found.document or found.in_arithmetic:
        return f"${{{copy}}}"
    # This form is one literal word, both inside double quotes and outside them.
    return f'${{{copy}+"${copy}"}}'


def _unquoted(code: str, document: HereDocument, delimiter: str, taken: set[int]) -> list[Edit]:
    """Turns a quoted here-document into one that expands our references, and nothing else."""
    body = document.word
    specials = (m.start() for m in re.compile(r"[$`\\]").finditer(code, body.start, body.end))
    escapes = [Edit(at, at, "\\") for at in specials if at not in taken]
    return [Edit(*document.opening, delimiter), *escapes, Edit(*document.closing, delimiter)]


def _hazards(
    script: Script, used: list[ShellPlaceholder], outside: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Of several causes for one name, the last is the most telling."""
    numbers = {name for name, value in outside.items() if _WHOLE_NUMBER.fullmatch(value)}
    dropped = _unset_at_once(script.code) - {found.text for found in used}
    if suspects := [name for name in _with_substitutions(outside) if name not in dropped]:
        yield from ((name, _BASH_READS_IT) for name in suspects if BASH_VARIABLE.fullmatch(name))
        is_bash = program_in(shebang(script.code)) in ("", "bash", "sh", "dash")
        at = first_unknown(script, numbers, outside.keys() - numbers) if is_bash else 0
        if at is not None:
            line = _line(script.code, at)
            yield from ((name, _NOT_KNOWN_TO_BE_SAFE.format(line, name)) for name in suspects)
    if script.unread_from is not None:
        cause = _UNREAD.format(_line(script.code, script.unread_from))
        names = {found.text for found in used}
        yield from ((name, cause) for name in sorted(names) if not _PLAIN.fullmatch(outside[name]))
    operands = {name for span in script.arithmetic for name in _OPERAND.findall(script.code, *span)}
    for name in outside:
        if name in operands and outside[name] and name not in numbers:
            yield name, _NOT_A_NUMBER
    for found in used:
        if found.in_arithmetic and found.text not in numbers:
            yield found.text, _NOT_A_NUMBER
    programs = Programs(script)
    for name in sorted(programs.holding & outside.keys()):
        if name in programs.beginning:
            yield name, RUN_AS_CODE
        elif not _PLAIN.fullmatch(outside[name]):
            yield name, _NOT_PLAIN


def _with_substitutions(outside: Mapping[str, str]) -> list[str]:
    # Two values side by side can make one.
    can_be_joined = any(value.startswith(("(", "{", "[")) for value in outside.values())
    return [
        name
        for name, value in outside.items()
        if _SUBSTITUTION.search(value) or (can_be_joined and value.endswith(("$", "<", ">")))
    ]


def _unset_at_once(code: str) -> set[str]:
    """Neither the script nor the programs that it starts can read these."""
    found = _FIRST_UNSET.match(code)
    return (
        {name for name in found[1].split() if not BASH_VARIABLE.fullmatch(name)} if found else set()
    )


def _line(code: str, at: int) -> int:
    return code.count("\n", 0, at) + 1


_NOT_KNOWN_TO_BE_SAFE = (
    "holds the shell's syntax for a substitution, such as $(…) or `…`, and line {} of the script "
    "is not known to keep such a value from being run. Change the value, keep the script to plain "
    "commands such as echo, printf and curl, or handle the value in a Python task. If neither the "
    "script nor its programs need the value, begin it with `unset {}`."
)
_BASH_READS_IT = "holds a substitution, and is a variable that bash itself evaluates. Rename it."
_UNREAD = "is not a plain word, and the script cannot be read as bash from line {}."
_NOT_A_NUMBER = (
    "is used in arithmetic, where bash would evaluate its value. "
    "Give it a whole number, or compare it as text."
)
RUN_AS_CODE = (
    "comes from outside the definition, and would be run as code by a command such as eval, sh or "
    "psql. Write the code in the task, and choose among its parts with `case`."
)
_NOT_PLAIN = (
    "is given to a command that reads its text as a program, such as eval, sh -c or psql. Give it "
    "a plain word, number or date, or have that program read it from the environment."
)
