"""Outside values in shell code.

A value is never written into the script, only a reference to it, and bash does not parse what a
reference expands to. The exceptions are arithmetic, and commands that take a program as text:
there, the value has to be one that cannot do harm, and can never be the command.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from domain.kernel.errors import Problem, refuse_any
from domain.parameters.placeholders import NAME, Edit, Placeholder, edited
from domain.parameters.shell_programs import Programs
from domain.parameters.shell_syntax import HereDocument, Reading, Script, ShellPlaceholder

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")
_PLAIN = re.compile(r"(?!.*--)[\w.,:/@+-]*|[0-9-]{10} [0-9:.+-]+")
_ASSIGNMENT = re.compile(
    r"""(?<![\w$-]) (\w++) (?:\+?=|\[) | \$\{ (\w++) :?= | \b (?:for|select) [ \t]++ (\w++)
      | \b printf [ \t]++ -v [ \t]++ (\w++)
      | \b (?:read|readarray|mapfile|getopts|local|declare|typeset|export) [ \t] ([^\n;|&<]*+)""",
    re.X,
)
# These take the name of a variable, and evaluate a subscript in it.
_TAKES_A_NAME = re.compile(r"declare|typeset|read|unset|-v|\$\{!.*")
_SUBSTITUTION = re.compile(r"`|[$<>]\(|\$[{\[]")


def placeholders(code: str) -> Sequence[Placeholder]:
    return Script(code).placeholders


def assigned_names(code: str) -> set[str]:
    targets = " ".join(target for groups in _ASSIGNMENT.findall(code) for target in groups)
    return set(NAME.findall(re.sub(r"\$\{?[\w-]+", " ", targets)))


def run_as_code(code: str) -> set[str]:
    """The names that no value from outside may fill."""
    return Programs(code, Script(code)).beginning


def refer_to(code: str, outside: Mapping[str, str]) -> str:
    script = Script(code)
    used = [found for found in script.placeholders if found.text in outside]
    refuse_any(
        Problem(f"The parameter {name!r} {cause}", ("params", name))
        for name, cause in dict(_hazards(code, script, used, outside)).items()
    )
    if not used:
        return code
    edits = [_copies(code, used), *(Edit(p.start, p.end, _reference(p)) for p in used)]
    taken = {found.start for found in used}
    documents = {found.document.body: found.document for found in used if found.document}
    delimiter = _unused_word(code)
    for document in documents.values():
        edits += _unquoted(code, document, delimiter, taken)
    return edited(code, edits)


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
    if found.document or found.clause.reading is Reading.ARITHMETIC:
        return f"${{{copy}}}"
    # This form is one literal word, both inside double quotes and outside them.
    return f'${{{copy}+"${copy}"}}'


def _unquoted(code: str, document: HereDocument, delimiter: str, taken: set[int]) -> list[Edit]:
    """Turns a quoted here-document into one that expands our references, and nothing else."""
    specials = (m.start() for m in re.compile(r"[$`\\]").finditer(code, *document.body))
    escapes = [Edit(at, at, "\\") for at in specials if at not in taken]
    return [Edit(*document.opening, delimiter), *escapes, Edit(*document.closing, delimiter)]


def _unused_word(code: str) -> str:
    longest = max(map(len, re.findall(r"FLOWLEDGER_END_*", code)), default=0)
    return "FLOWLEDGER_END".ljust(longest + 1, "_")


def _hazards(
    code: str, script: Script, used: list[ShellPlaceholder], outside: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    arithmetic = [clause for clause in script.clauses if clause.reading is Reading.ARITHMETIC]
    # A value can travel through any variable before it is evaluated, so the whole script counts.
    words = {word for clause in script.clauses for word in clause.words}
    if arithmetic or any(map(_TAKES_A_NAME.fullmatch, words)):
        for name, value in outside.items():
            if _SUBSTITUTION.search(value.partition("[")[2].rpartition("]")[0]):
                yield name, _HIDDEN_COMMAND
    operands = {name for clause in arithmetic for name in NAME.findall(" ".join(clause.words))}
    for name in outside:
        if name in operands and outside[name] and not _WHOLE_NUMBER.fullmatch(outside[name]):
            yield name, _NOT_A_NUMBER
    for name, reading in dict.fromkeys((found.text, found.clause.reading) for found in used):
        if reading is Reading.ARITHMETIC and not _WHOLE_NUMBER.fullmatch(outside[name]):
            yield name, _NOT_A_NUMBER
    programs = Programs(code, script)
    for name in sorted(programs.holding & outside.keys()):
        if name in programs.beginning:
            yield name, RUN_AS_CODE
        elif not _PLAIN.fullmatch(outside[name]):
            yield name, _NOT_PLAIN


_HIDDEN_COMMAND = (
    "holds a substitution in square brackets, which bash would run if the value reached this "
    "script's arithmetic or named a variable. Change the value, or handle it in a Python task."
)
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
