"""The constructs in which bash is known never to evaluate a value.

A value can travel through any variable, file or pipe, so the whole script counts. Whatever is not
listed here is taken to be unsafe.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from domain.parameters.placeholders import NAME, unwrapped
from domain.parameters.shell_commands import DECLARES, Command
from domain.parameters.shell_parser import parse
from domain.parameters.shell_syntax import ASSIGNMENT, Clause, Script, Word


def _one_of(names: str) -> re.Pattern[str]:
    return re.compile("|".join(names.split()))


# Bash evaluates what is assigned to some of its own variables, and fills others by itself.
BASH_VARIABLE = _one_of(r"""
    _ BASH\w* COMP\w* COPROC DIRSTACK EPOCH\w+ E?UID FUNCNAME FUNCNEST GROUPS HIST\w+ LINENO
    MAIL(CHECK|PATH) MAPFILE (OLD)?PWD OPT(ARG|IND) PIPESTATUS PPID PROMPT_COMMAND PS\d S?RANDOM
    REPLY SECONDS SHELLOPTS SHLVL
""")
_TAKES_DATA = _one_of(r"""
    : break cd continue echo exit false kill pwd return set shift shopt true type umask
    base64 basename cat chmod cmp comm cp curl cut date df diff dirname du expr fold [ef]?grep
    g(un)?zip head hostname iconv id join jq ln logger ls md5sum mkdir mktemp mv nl od paste
    printenv readlink realpath rev rm rmdir seq sha\d+sum sleep sort stat tac tail tee touch tr
    uname uniq wc wget which whoami zcat
    b(un)?zip2 column dd file nproc popd pushd shuf split tar ulimit (un)?xz (un)?zip xxd yes zstd
    aws az dbt gcloud gsutil java kcat (mysql|mariadb-)dump openssl pg_(dump|isready|restore) rclone
    redis-cli yq
""")
_TAKES_A_PROGRAM = _one_of(
    r"python[\d.]* perl ruby node [gm]?awk psql mysql mariadb sqlite3 duckdb"
)
_TAKES_NAMES = _one_of("read unset mapfile readarray getopts")
_WRAPPER = _one_of("command env exec nice nohup sudo timeout")
_SHELL = _one_of("(ba|da)?sh")

_EXPANSION = re.compile(
    r"\$\{(?:#?(?P<name>\w++|[@*#?$!-])|!\w++(?=\[[@*]\]\}))(?:\[[^\[\]]*+\])?"
    r"(?:(?P<assigns>:?=)|[}:?+#%/^,-]|@[QULu]\})"
)
_ARITHMETIC_TERM = re.compile(
    r"""\$\{\#\w*+|\$[\#?$!]|\$\(\(|\$\{(?P<braced>\w++)\}
      | (?P<assigned>[A-Za-z_]\w*+)\ *+=(?!=) | \$?(?P<bare>[A-Za-z_]\w*+)
      | \d[\w\#]*+ | -(?:eq|ne|lt|le|gt|ge)\b | (?P<unknown>[$`\\'])""",
    re.X,
)
_NUMBER = re.compile(r"""(["']?)(?:-?\d*+|\$[#?$!]|\$\(\([^()]*+\)\)|\{\d++\.\.\d++\})\1""")
_BEGINS_AS_TEXT = re.compile(r"""["']?[\w%<>=#/ ]|"\[|["']\\[nt]""")
_MAX_NESTED_PROGRAMS = 3


def first_unknown(script: Script, numbers: set[str], texts: set[str]) -> int | None:
    """Where the first construct is that is not known to be safe, given these outside values."""
    survey = _Survey(numbers, texts)
    return min([*survey.unknown_in(script, None, 0), *survey.unknown_uses()], default=None)


class _Survey:
    def __init__(self, numbers: set[str], texts: set[str]) -> None:
        self._numbers, self._texts = set(numbers), set(texts)
        self._arrays: set[str] = set()
        # What is safe depends on all that is assigned anywhere, so these are judged last.
        self._operands: dict[str, list[int]] = defaultdict(list)
        self._declared: dict[str, list[int]] = defaultdict(list)

    def unknown_in(self, script: Script, given_at: int | None, depth: int) -> Iterator[int]:
        """All of a program that is given as text counts as being where it is given."""
        code = script.code

        def place(at: int) -> int:
            return at if given_at is None else given_at

        unknown = [*script.obscure, *([] if script.unread_from is None else [script.unread_from])]
        unknown += (at for at in script.expansions if not self._is_safe_expansion(code, at))
        unknown += (word.start for word in script.tests if word.literal(code) in ("-v", "-R"))
        for span in (*script.arithmetic, *script.subscripts):
            for term in _ARITHMETIC_TERM.finditer(code, *span):
                if term["unknown"]:
                    unknown.append(span.start)
                elif term["assigned"]:
                    self._takes_a_number(term["assigned"])
                elif name := term["braced"] or term["bare"]:
                    self._operands[name].append(place(span.start))
        unknown += (
            clause.start
            for clause in script.clauses
            if not self._is_safe_command(script, clause, place(clause.start), depth)
        )
        return map(place, unknown)

    def unknown_uses(self) -> Iterator[int]:
        for name in self._operands.keys() - (self._numbers - self._texts):
            yield from self._operands[name]
        # `declare a="$v"` reads the value as a list of words, if `a` is an array.
        for name in self._declared.keys() & self._arrays:
            yield from self._declared[name]

    def _is_safe_expansion(self, code: str, at: int) -> bool:
        found = _EXPANSION.match(code, at)
        return bool(found and (not found["assigns"] or self._takes_text(found["name"] or "")))

    def _takes_text(self, name: str) -> bool:
        self._texts.add(name)
        return bool(NAME.fullmatch(name)) and not BASH_VARIABLE.fullmatch(name)

    def _takes_a_number(self, name: str) -> None:
        if not BASH_VARIABLE.fullmatch(name):
            self._numbers.add(name)

    def _is_safe_value(self, code: str, name: str, value: Word) -> bool:
        if code.startswith("(", value.start):
            self._arrays.add(name)
        if not _NUMBER.fullmatch(code, value.start, value.end):
            return self._takes_text(name)
        self._takes_a_number(name)
        return True

    def _is_safe_assignment(self, code: str, word: Word, found: re.Match[str]) -> bool:
        if found[2]:
            self._arrays.add(found[1])
        return self._is_safe_value(code, found[1], word.from_(found.end()))

    def _is_safe_command(self, script: Script, clause: Clause, at: int, depth: int) -> bool:
        code, words, name = script.code, iter(clause.words), None
        for word in words:
            if found := ASSIGNMENT.match(code, word.start, word.end):
                if not self._is_safe_assignment(code, word, found):
                    return False
            elif (text := word.literal(code)) is None:
                return False
            elif name == "command" and text == "-v":
                return True
            elif not (name and text[:1].isdigit()):  # a wrapper's timeout
                name = re.sub(r"^(/usr(/local)?)?/bin/", "", text)
                if not _WRAPPER.fullmatch(name):
                    break
        else:
            return True
        operands = list(words)
        # After `command`, or in quotes, the same name reads its words in another way.
        is_first = code.startswith(name, clause.start)
        if DECLARES.fullmatch(name):
            return is_first and self._is_safe_declaration(code, operands, at)
        if name in ("for", "select"):
            variable = operands[0].literal(code) or "" if operands else ""
            values = [self._is_safe_value(code, variable, word) for word in operands[1:]]
            return name == "for" and (all(values) if values else self._takes_text(variable))
        if name in ("eval", "trap") or _SHELL.fullmatch(name):
            return self._is_safe_text(_shell_text(code, clause, name, operands), at, depth)
        if _TAKES_A_PROGRAM.fullmatch(name):
            return _has_a_fixed_program(code, clause, operands)
        if is_first and (name == "let" or name in script.functions):
            return True
        return self._are_safe_operands(code, name, operands)

    def _are_safe_operands(self, code: str, name: str, operands: list[Word]) -> bool:
        if _TAKES_DATA.fullmatch(name):
            return True
        texts = [word.literal(code) for word in operands]
        if name == "printf":
            if texts[:1] == ["-v"]:
                return self._takes_text([*texts, ""][1] or "") and _is_format(code, operands[2:])
            return texts[:1] == ["--"] or _is_format(code, operands)
        if name in ("test", "["):  # an expansion could supply both -v and its operand
            return not (
                any(word.splits for word in operands)
                or {"-v", "-R"} & {*texts}
                or (None, None) in pairwise(texts)
            )
        if _TAKES_NAMES.fullmatch(name):
            names = [text for text in texts if text and NAME.fullmatch(text) and text != "_"]
            if name.startswith(("map", "readarray")) or any(_has_option(t, "a") for t in texts):
                self._arrays.update(names)
            is_plain = all(
                t is not None and "[" not in t and not _has_option(t, "C") for t in texts
            )
            return is_plain and all(map(self._takes_text, names))
        if name == "wait":
            return all(code[each.start : each.end].strip('"') in ("$!", "-n") for each in operands)
        if name == "find":
            return not {"-exec", "-execdir", "-ok", "-okdir"} & {*texts}
        return name == "sed" and None not in texts

    def _is_safe_declaration(self, code: str, operands: list[Word], at: int) -> bool:
        makes_arrays = False
        for word in operands:
            if found := ASSIGNMENT.match(code, word.start, word.end):
                name = found[1]
                if not self._is_safe_assignment(code, word, found):
                    return False
                if not code.startswith("(", found.end()):
                    self._declared[name].append(at)
            elif re.fullmatch(r"-[aAglrux]+", name := word.literal(code) or ""):
                makes_arrays |= "a" in name.lower()
            elif not NAME.fullmatch(name):
                return False
            if makes_arrays:
                self._arrays.add(name)
        return True

    def _is_safe_text(self, program: str | None, at: int, depth: int) -> bool:
        if program is None or depth == _MAX_NESTED_PROGRAMS:
            return False
        return not list(self.unknown_in(parse(unwrapped(program)), at, depth + 1))


def _has_option(text: str | None, letter: str) -> bool:
    return bool(text and text.startswith("-") and letter in text)


def _is_format(code: str, words: list[Word]) -> bool:
    """Whether the first cannot turn out to be an option."""
    if not words or _BEGINS_AS_TEXT.match(code, words[0].start):
        return True
    return not (words[0].literal(code) or "-").startswith("-")


def _shell_text(code: str, clause: Clause, name: str, operands: list[Word]) -> str | None:
    """The program that it runs, if that is written out."""
    if _SHELL.fullmatch(name):
        program = Command(code, clause).program()[0]
        if not program:
            return None
    else:
        program = [word for word in operands if word.literal(code) not in ("--", "-")]
        program = program[:1] if name == "trap" else program
    texts = [word.literal(code) for word in program]
    return None if None in texts else " ".join(filter(None, texts))


def _has_a_fixed_program(code: str, clause: Clause, operands: list[Word]) -> bool:
    program, runs_input = Command(code, clause).program()
    if runs_input and not program:
        if clause.piped_from or not clause.input:
            return False
        program = clause.input
    return not any(word.variables or word.commands for word in program or operands[:1])
