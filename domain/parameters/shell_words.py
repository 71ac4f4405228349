"""Reading bash's words: quotes, expansions, arithmetic and here-documents."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from domain.parameters.placeholders import LITERAL, PLACEHOLDER, placeholders_in
from domain.parameters.shell_syntax import (
    ASSIGNMENT,
    Clause,
    HereDocument,
    Script,
    ShellPlaceholder,
    Span,
    Word,
)

_MAX_DEPTH = 60

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#.*)?")
_BLANK_LINES = re.compile(r"(?:[ \t\n]|\\\n|#.*)*+")
_EXPANSION = r"\\[\s\S]|\$\(\(|\$[({\[]|\$[A-Za-z_]\w*+|\$[\d@*#?$!-]|`"
_QUOTE = r"""\$?'|\$?\""""
_IN_WORD = re.compile(rf"{_EXPANSION}|{_QUOTE}|[<>]\(|[ \t\n;&|()<>]")
_IN_BRACKETS = re.compile(rf"{_EXPANSION}|{_QUOTE}|[<>]\(|[()\[\]}}]")
_IN_TEXT = re.compile(rf'{_EXPANSION}|"')
_QUOTED = {"'": re.compile(r"[^']*+"), "$'": re.compile(r"(?:[^'\\]|\\.)*+", re.S)}
_IN_BACKQUOTES = re.compile(r"(?:[^`\\]|\\.)*+", re.S)
_ESCAPED_TWICE = re.compile(r'\\[`$"\\]')
_PARAMETER = re.compile(r"[#!]?(\w++|[@*#?$!-])?")
_OFFSET = re.compile(r":(?![-=?+])")
_ELEMENT = re.compile(r"[A-Za-z_]\w*+\[(?=[^\[\]\n]*+\]\+?=)")
_LINE = re.compile(r"(\t*+)(.*+)\n?")
_MAP = re.compile(r"(?:declare|typeset|local) +-[a-z]?A")


class TooDeep(Exception):
    pass


class WordReader(ABC):
    """It moves `at` forward and never back, so its work is linear in the script's size."""

    def __init__(self, code: str) -> None:
        self.script, self.code = Script(code), code
        self.at, self.end = 0, len(code)
        self.awaited: list[HereDocument] = []
        self.depth = 0
        self._in_arithmetic = False
        # Of the commands being read: their placeholders' numbers, and what their words enclose.
        self._placeholders: list[int] = []
        self._inner: list[Span] = []
        self._has_maps = _MAP.search(code) is not None

    @abstractmethod
    def commands(self, closer: str) -> list[Clause]:
        """Reads past `closer`, and returns the commands that print."""

    def take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.code, self.at, self.end)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def skip(self, text: str) -> bool:
        if is_next := self.code.startswith(text, self.at, self.end):
            self.at += len(text)
        return is_next

    def skip_blanks(self) -> None:
        self.take(_BLANKS)

    def skip_lines(self) -> None:
        self.skip_blanks()
        while self.skip("\n"):
            documents, self.awaited = self.awaited, []
            for document in documents:
                self._document(document)
            self.skip_blanks()

    def give_up(self, at: int) -> None:
        """Reading goes on, for the placeholders, but nothing may rely on it from here."""
        if self.script.unread_from is None or at < self.script.unread_from:
            self.script.unread_from = at

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self.depth == _MAX_DEPTH:
            raise TooDeep
        self.depth += 1
        yield
        self.depth -= 1

    def word(self, is_regex: bool = False) -> Word:
        word = Word(self.at)
        if self.take(_ELEMENT):
            self._subscript(word)
        while token := self._next(_IN_WORD):
            if token in ("<(", ">("):
                word.commands += self._substitution(")")
            elif token == "(" and self._is_array(word):
                self._array(word)
            elif token == "(" and (is_regex or self._is_extended_glob(word)):
                self._until(")", word)
            elif token in " \t\n;&|()<>" and not (token == "|" and is_regex):
                self.at -= 1
                break
            else:
                word.splits |= token[0] in "$`" and token[-1] not in "'\"#?$!"
                self._part(token, word)
        word.end = self.at
        return word

    def arithmetic(self, closer: str, word: Word) -> None:
        start, was_in = self.at, self._in_arithmetic
        self._in_arithmetic = True
        self._until(closer, word)
        self._in_arithmetic = was_in
        self.note_arithmetic(Span(start, self.at - 1))

    def double_parentheses(self, word: Word) -> None:
        start = self.at
        self.arithmetic(")", word)
        if not self.skip(")"):  # it was a subshell in a subshell
            self.give_up(start)
            word.commands += self._substitution(")")

    def note_arithmetic(self, span: Span) -> None:
        """Also for words that turn out to be arithmetic once they have been read."""
        found, end = self.script.placeholders, span.end
        while self._placeholders and found[self._placeholders[-1]].start >= span.start:
            number = self._placeholders.pop()
            found[number] = replace(found[number], in_arithmetic=True)
        while self._inner and self._inner[-1].start >= span.start:
            inner = self._inner.pop()
            self.script.arithmetic.append(Span(inner.end, end))
            end = inner.start
        self.script.arithmetic.append(Span(span.start, end))
        self._inner.append(span)

    def _note(self, placeholder: ShellPlaceholder) -> None:
        self._placeholders.append(len(self.script.placeholders))
        self.script.placeholders.append(placeholder)

    def _next(self, tokens: re.Pattern[str]) -> str:
        found = tokens.search(self.code, self.at, self.end)
        self.at = found.end() if found else self.end
        return found[0] if found else ""

    def _part(self, token: str, word: Word, in_text: bool = False) -> None:
        if token in _QUOTED:
            self._quoted(token, word)
        elif token in ('"', '$"'):
            self._text('"', word)
        elif token == "${":
            self._braces(word, in_text)
        elif token == "$((":
            self.double_parentheses(word)
        elif token == "$[":
            self.arithmetic("]", word)
        elif token in ("$(", "<(", ">("):
            word.commands += self._substitution(")")
        elif token == "`":
            self._backquotes(word)
        elif token[0] == "$":
            word.variables.append(token[1:])
            word.splits |= token == "$@"

    def _quoted(self, quote: str, word: Word) -> None:
        start = self.at
        self.take(_QUOTED[quote])
        self._unexpanded(word, Span(start, self.at), quote)
        if not self.skip("'"):
            self.give_up(start)

    def _unexpanded(
        self, word: Word, span: Span, quote: str, document: HereDocument | None = None
    ) -> None:
        for found in placeholders_in(self.code, *span):
            word.placeholders.append(found.text)
            self._note(ShellPlaceholder(found.text, found.start, found.end, False, quote, document))

    def _text(self, closer: str, word: Word) -> None:
        """In double quotes or a here-document, where single quotes do not count."""
        start = self.at
        while (token := self._next(_IN_TEXT)) and token != closer:
            if token != '"':
                self._part(token, word, in_text=True)
        if token != closer:
            self.give_up(start)

    def _until(self, closer: str, word: Word, in_text: bool = False) -> None:
        start, opener, unclosed = self.at, {")": "(", "]": "["}.get(closer), 1
        with self.nested():
            while token := self._next(_IN_BRACKETS):
                if token[-1] == "(" and token[0] in "<>" and (in_text or self._in_arithmetic):
                    token = "("
                unclosed += (token == opener) - (token == closer)
                if not unclosed:
                    return
                if not (in_text and token in _QUOTED):
                    self._part(token, word, in_text)
        self.give_up(start)

    def _braces(self, word: Word, in_text: bool) -> None:
        start = self.at - 2
        if literal := LITERAL.match(self.code, start, self.end):
            self.script.literals.append(start)
            self.at = literal.end()
            return
        self.script.expansions.append(start)
        if found := PLACEHOLDER.match(self.code, start, self.end):
            self._note(ShellPlaceholder(found[1], *found.span()))
        name = self.take(_PARAMETER)
        if not name.startswith("#"):  # a length tells nothing of the text
            word.variables.append(name.lstrip("!"))
        if self.skip("[@]") or name == "@":
            word.splits = True
        elif not self.skip("[*]") and self.skip("["):
            self._subscript(word)
        if self.take(_OFFSET):
            self.arithmetic("}", word)
        else:
            self._until("}", word, in_text)

    def _subscript(self, word: Word) -> None:
        if not self._has_maps:
            self.arithmetic("]", word)
            return
        start = self.at
        self._until("]", word)
        self.script.subscripts.append(Span(start, self.at - 1))

    def _array(self, word: Word) -> None:
        with self.nested():
            self.take(_BLANK_LINES)
            while not self.skip(")"):
                if self.skip("["):
                    self._subscript(word)
                element = self.word()
                if element.start == element.end:
                    self.give_up(self.at)
                    return
                word.variables += element.variables
                word.placeholders += element.placeholders
                word.commands += element.commands
                self.take(_BLANK_LINES)

    def _is_array(self, word: Word) -> bool:
        at = self.at - 1
        return self.code[at - 1] == "=" and bool(ASSIGNMENT.fullmatch(self.code, word.start, at))

    def _is_extended_glob(self, word: Word) -> bool:
        return self.at - 1 > word.start and self.code[self.at - 2] in "?*+@!"

    def _substitution(self, closer: str) -> list[Clause]:
        start = self.at
        around = self.awaited, self._placeholders, self._inner, self._in_arithmetic
        self.awaited, self._placeholders, self._inner, self._in_arithmetic = [], [], [], False
        printing = self.commands(closer)
        self.awaited, self._placeholders, self._inner, self._in_arithmetic = around
        self._inner.append(Span(start, self.at))
        self.script.substitutions.append(Span(start, self.at))
        return printing

    def _backquotes(self, word: Word) -> None:
        start, end = self.at, self.end
        self.take(_IN_BACKQUOTES)
        self.at, self.end = start, self.at
        if _ESCAPED_TWICE.search(self.code, start, self.end):
            self.script.obscure.append(start)
        word.commands += self._substitution("")
        self.end = end
        if not self.skip("`"):
            self.give_up(start)

    def _document(self, document: HereDocument) -> None:
        word, end = document.word, self.end
        word.start, word.end = self.at, end
        document.closing = Span(end, end)
        for line in _LINE.finditer(self.code, self.at, end):
            if line[2] == document.delimiter and (document.strips_tabs or not line[1]):
                word.end, document.closing = line.start(), Span(*line.span(2))
                break
        if document.quoted:
            self._unexpanded(word, Span(word.start, word.end), "", document)
        else:
            self.end = word.end
            self._text("", word)
        self.at, self.end = document.closing.end, end
        self.skip("\n")
