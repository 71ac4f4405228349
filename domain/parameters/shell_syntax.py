"""Just enough of bash's grammar to tell how each placeholder is quoted, and what reads it.

One pass, with a stack. A misreading can misquote a reference; it cannot put a value in the script.
"""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from domain.parameters.placeholders import NAME, PLACEHOLDER, Placeholder, placeholders_in


class Reading(Enum):
    """What becomes of the text, once the shell has expanded it."""

    DATA = auto()
    ARITHMETIC = auto()


@dataclass(slots=True, eq=False)
class Word:
    """One argument or here-document, with all that is expanded into it."""

    start: int
    variables: list[str] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    """Those in places where the shell itself expands nothing."""
    commands: list["Clause"] = field(default_factory=list)

    def from_(self, start: int) -> "Word":
        return replace(self, start=start)


@dataclass(slots=True, eq=False)
class Clause:
    """A simple command, one comparison in `[[ ]]`, or an arithmetic expression."""

    reading: Reading = Reading.DATA
    words: list[str] = field(default_factory=list)
    has_command: bool = False
    arguments: list[Word] = field(default_factory=list)
    documents: list[Word] = field(default_factory=list)
    piped_from: "Clause | None" = None

    @property
    def last(self) -> Word:
        return self.arguments[-1] if self.arguments else Word(0)


@dataclass(slots=True)
class HereDocument:
    delimiter: str
    quoted: bool
    strips_tabs: bool
    clause: Clause
    opening: tuple[int, int]
    body: tuple[int, int] = (0, 0)
    closing: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class ShellPlaceholder(Placeholder):
    clause: Clause
    quote: str = ""
    """What opened the quotes around it, if the shell expands nothing in them: `'` or `$'`."""
    document: HereDocument | None = None
    """The here-document around it, if the shell expands nothing in that."""


class _In(Enum):
    COMMANDS = auto()
    WORD = auto()  # In ${…} or an arithmetic expression, where quotes still count.
    TEXT = auto()  # In double quotes or a here-document, where single quotes do not.


@dataclass(slots=True)
class _Frame:
    inside: _In
    closer: str
    clause: Clause
    open_cases: int = 0
    in_test: bool = False
    output: Word | None = None
    """The word that its commands print into."""


_TOKEN = re.compile(
    r"""\\. | \$\$ | \$\(\( | \$[('\[] | \$\{[#!]?\w*(?:\[|:(?![-=?+]))? | \(\( | <<< | <<-?
        | [<>]& | &> | \[\[(?=\s) | \]\](?=[\s;&|)]|$) | [^\s\\$'"`;&|()<>\[\]}]+ | [^ \t]""",
    re.S | re.X,
)
_QUOTED = {"'": re.compile(r"[^']*+'?"), "$'": re.compile(r"(?:[^'\\]|\\.)*+'?", re.S)}
_DELIMITER = re.compile(r"""[ \t]*+((?:'[^'\n]*+'|"[^"\n]*+"|\\.|[^\s;&|()<>'"\\`])++)""")
_LINE = re.compile(r"(\t*)(.*)\n?")
_ELEMENT = re.compile(r"\[[^\[\]\n]*+\]\+?=")
_SEPARATORS = ("\n", ";", "&", "|", ")")
_BEFORE_WORD = " \t\n;&|()`"
BEFORE_COMMAND = re.compile(
    r"if|then|elif|else|while|until|do|time|!|\{|sudo|exec|env|command|nohup|\w+\+?=.*"
)
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_ARITHMETIC_COMMAND = re.compile(r"let\s|(?:declare|typeset|local) +-[a-zA-Z]{0,9}i")
_MAX_NESTED_DOCUMENTS = 8


class Script:
    def __init__(self, code: str) -> None:
        self.placeholders: list[ShellPlaceholder] = []
        self.clauses: list[Clause] = []
        self._code = code
        # The subscript of an associative array is text; any other is arithmetic.
        self._has_maps = re.search(r"(?:declare|typeset|local) +-[a-z]?A", code) is not None
        self._scan(0, len(code), _Frame(_In.COMMANDS, "", self._clause()), depth=0)

    def _clause(self, reading: Reading = Reading.DATA, output: Word | None = None) -> Clause:
        self.clauses.append(Clause(reading))
        if output:
            output.commands.append(self.clauses[-1])
        return self.clauses[-1]

    def _scan(self, at: int, end: int, outermost: _Frame, depth: int) -> None:
        code, stack = self._code, [outermost]
        awaited: list[HereDocument] = []
        while match := _TOKEN.search(code, at, end):
            token, start, frame = match[0], match.start(), stack[-1]
            self._note_words(token, start, frame, after_blank=start > at)
            at = match.end()
            if token == "]]" and frame.closer == "]":
                token, at = "]", start + 1
            if token == frame.closer and not frame.open_cases:
                stack.pop()
            elif token in _QUOTED and frame.inside is not _In.TEXT:
                at = self._skip_quoted(token, at, end, frame.clause)
            elif token == "$'":
                continue
            elif opened := self._opened_by(token, start, end, frame):
                stack += opened
            elif frame.inside is not _In.COMMANDS:
                frame.clause.words.append(token)
            elif token[0] == "#" and self._starts_word(start):
                newline = code.find("\n", at, end)
                at = end if newline < 0 else newline
            elif token in ("<<", "<<-") and (word := _DELIMITER.match(code, at, end)):
                delimiter = re.sub(r"""['"\\]""", "", word[1])
                quoted, at = delimiter != word[1], word.end()
                awaited.append(
                    HereDocument(delimiter, quoted, token == "<<-", frame.clause, word.span(1))
                )
            elif token in _SEPARATORS:
                self._next_clause(frame, is_piped=token == "|" and code[at : at + 1] != "|")
                if token == "\n":
                    for document in awaited:
                        at = self._read_document(document, at, end, depth)
                    awaited.clear()
            else:
                self._read_word(token, start, frame)

    def _note_words(self, token: str, start: int, frame: _Frame, after_blank: bool) -> None:
        clause = frame.clause
        is_word = token not in (*_SEPARATORS, frame.closer, "\\\n")
        is_comment = token[0] == "#" and self._starts_word(start)
        if frame.inside is _In.COMMANDS and is_word and not is_comment:
            is_apart = after_blank or self._code.endswith(" \\\n", 0, start) or token[0] == "<"
            if is_apart or not clause.arguments:
                clause.arguments.append(Word(start))
        is_expansion = token == "$" or token.startswith("${")
        if is_expansion and (name := NAME.match(self._code, start + len(token[:2]))):
            clause.last.variables.append(name[0])

    def _next_clause(self, frame: _Frame, is_piped: bool) -> None:
        before, frame.clause = frame.clause, self._clause(output=frame.output)
        if not before.arguments:  # a pipe may end its line
            frame.clause.piped_from = before.piped_from
        elif is_piped:
            frame.clause.piped_from = before
            if frame.output:
                del frame.output.commands[-2]

    def _commands(self, closer: str, around: _Frame, in_test: bool = False) -> _Frame:
        output = around.clause.last
        return _Frame(_In.COMMANDS, closer, self._clause(output=output), 0, in_test, output)

    def _starts_word(self, at: int) -> bool:
        return at == 0 or self._code[at - 1] in _BEFORE_WORD

    def _opened_by(self, token: str, start: int, end: int, frame: _Frame) -> list[_Frame]:
        in_commands = frame.inside is _In.COMMANDS
        if token.startswith("${"):
            return self._expansion(token, start, end, frame)
        if token == "$((" or (token == "((" and in_commands and not frame.in_test):
            return [self._arithmetic(")")] * 2
        if token == "$[":
            return [self._arithmetic("]")]
        if token in ("$(", "`"):
            return [self._commands(")" if token == "$(" else "`", frame)]
        if token == '"' and (frame.inside is not _In.TEXT or frame.closer == "}"):
            return [_Frame(_In.TEXT, '"', frame.clause)]
        if token in ("(", "((") and frame.inside is not _In.TEXT and frame.closer != "}":
            if in_commands:
                return [self._commands(")", frame, frame.in_test) for _ in token]
            return [_Frame(frame.inside, ")", frame.clause, in_test=frame.in_test) for _ in token]
        if token == "[" and (frame.closer == "]" or (in_commands and self._is_element(start, end))):
            return [self._subscript()]
        return []

    def _is_element(self, bracket: int, end: int) -> bool:
        """Whether this is `name[…]=`, and not a glob or a test."""
        return not self._starts_word(bracket) and bool(_ELEMENT.match(self._code, bracket, end))

    def _expansion(self, token: str, start: int, end: int, frame: _Frame) -> list[_Frame]:
        if found := PLACEHOLDER.match(self._code, start, end):
            self.placeholders.append(ShellPlaceholder(found[1], *found.span(), frame.clause))
        if "#" not in token:
            frame.clause.words.append(token)
        if token.endswith(":"):
            return [self._arithmetic("}")]
        braces = _Frame(_In.TEXT if frame.inside is _In.TEXT else _In.WORD, "}", frame.clause)
        is_indexed = token.endswith("[") and not self._code.startswith(
            ("@]", "*]"), start + len(token)
        )
        return [braces, self._subscript()] if is_indexed else [braces]

    def _arithmetic(self, closer: str) -> _Frame:
        return _Frame(_In.WORD, closer, self._clause(Reading.ARITHMETIC))

    def _subscript(self) -> _Frame:
        return _Frame(_In.WORD, "]", self._clause()) if self._has_maps else self._arithmetic("]")

    def _read_word(self, word: str, start: int, frame: _Frame) -> None:
        clause = frame.clause
        clause.words.append(word)
        if not self._starts_word(start):
            return
        if word in ("[[", "]]"):
            frame.in_test = word == "[["
        elif frame.in_test:
            if word in _COMPARISONS:
                clause.reading = Reading.ARITHMETIC
        elif not clause.has_command and not BEFORE_COMMAND.fullmatch(word):
            clause.has_command = True
            if word in ("case", "esac"):
                frame.open_cases = max(frame.open_cases + (1 if word == "case" else -1), 0)
            elif _ARITHMETIC_COMMAND.match(self._code, start):
                clause.reading = Reading.ARITHMETIC

    def _skip_quoted(self, quote: str, start: int, end: int, clause: Clause) -> int:
        text = _QUOTED[quote].match(self._code, start, end)
        end = text.end() if text else end
        for found in placeholders_in(self._code, start, end):
            clause.last.placeholders.append(found.text)
            self.placeholders.append(
                ShellPlaceholder(found.text, found.start, found.end, clause, quote)
            )
        return end

    def _read_document(self, document: HereDocument, start: int, end: int, depth: int) -> int:
        """Returns where the commands go on."""
        document.body, document.closing, after = (start, end), (end, end), end
        for line in _LINE.finditer(self._code, start, end):
            if line[2] == document.delimiter and (document.strips_tabs or not line[1]):
                document.body, document.closing = (start, line.start()), line.span(2)
                after = line.end()
                break
        body = Clause(words=document.clause.words, arguments=[Word(start)])
        document.clause.documents.append(body.last)
        if document.quoted or depth == _MAX_NESTED_DOCUMENTS:
            literal = document if document.quoted else None
            for found in placeholders_in(self._code, *document.body):
                body.last.placeholders.append(found.text)
                self.placeholders.append(
                    ShellPlaceholder(found.text, found.start, found.end, body, document=literal)
                )
        else:
            self._scan(*document.body, _Frame(_In.TEXT, "", body), depth + 1)
        return after
