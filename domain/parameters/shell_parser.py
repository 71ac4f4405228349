"""Reading bash's commands: lists, pipelines, compound commands and redirections.

It accepts any text. A misreading can misquote a reference, but cannot put a value in the script.
"""

import re

from domain.parameters.placeholders import placeholders_in
from domain.parameters.shell_syntax import (
    Clause,
    HereDocument,
    Script,
    ShellPlaceholder,
    Span,
    Word,
)
from domain.parameters.shell_words import TooDeep, WordReader

_WORD_ENDS = r"(?![^ \t\n;&|()<>])"
_KEYWORD = re.compile(
    r"\(\(|[()]|;;&?|;&|(?:[{}!]|\[\[|if|then|elif|else|fi|while|until|do|done|for|select|case|esac"
    rf"|function|coproc|time(?: +-p)?){_WORD_ENDS}"
)
_PREFIXES = re.compile(r"!|then|elif|else|time.*")
_CLOSERS = {"(": ")", "{": "}", "if": "fi", "do": "done"}
_PIPE = re.compile(r"\|&|\|(?!\|)")
_SEPARATOR = re.compile(r"&&|\|\||&|;(?![;&])")
_REDIRECTION = re.compile(r"(?:\d++|\{[^\s{}]++\})?(?:<<<|<<-?|[<>]&|<>|>[>|]|[<>](?!\())|&>>?")
_DELIMITER = re.compile(r"""(?:'[^'\n]*+'|"[^"\n]*+"|\\.|[^\s;&|()<>'"\\`])++""")
_DESCRIPTOR = re.compile(r"\d*-?")
_PARENTHESES = re.compile(r"\([ \t]*\)")
_IN = re.compile(rf"in{_WORD_ENDS}")
_ESAC = re.compile(rf"esac{_WORD_ENDS}")
_TEST_END = re.compile(rf"\]\]{_WORD_ENDS}")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()]|[<>](?!\()")
_COMPARISON = re.compile(r"-(?:eq|ne|lt|le|gt|ge)")
_ARITHMETIC_COMMAND = re.compile(r"let\s|(?:declare|typeset|local) +-[a-zA-Z]{0,9}i")
_EXIT = re.compile(rf"exit{_WORD_ENDS}")
_COPROCESS_NAME = re.compile(r"\w++[ \t]++(?=[{(])")


def parse(code: str) -> Script:
    parser = _Parser(code)
    try:
        parser.commands("")
    except TooDeep:
        parser.give_up(0)
        rest = placeholders_in(code, parser.at, len(code))
        parser.script.placeholders += (ShellPlaceholder(p.text, p.start, p.end) for p in rest)
    return parser.script


class _Parser(WordReader):
    def commands(self, closer: str) -> list[Clause]:
        start, separator = self.at, ""
        printing: list[Clause] = []
        with self.nested():
            self.skip_lines()
            while self.at < self.end:
                keyword = self._keyword()
                if keyword == closer == "esac":
                    return printing
                if keyword and (keyword == closer or (closer == "esac" and keyword[0] == ";")):
                    self.skip(keyword)
                    return printing
                if _PREFIXES.fullmatch(keyword):
                    self.skip(keyword)
                else:
                    is_exit = _EXIT.match(self.code, self.at)
                    if is_exit and self.depth == 1 and separator not in ("&&", "||"):
                        self.script.exits_at = self.script.exits_at or self.at
                    printing.append(self._pipeline())
                    separator = self.take(_SEPARATOR)
                self.skip_lines()
        if closer:
            self.give_up(start)
        return printing

    def _keyword(self) -> str:
        found = _KEYWORD.match(self.code, self.at, self.end)
        return found[0] if found else ""

    def _pipeline(self) -> Clause:
        clause = self._command()
        while pipe := self.take(_PIPE):
            self.script.producers.append(Span(clause.start, self.at - len(pipe)))
            self.skip_lines()
            before, clause = clause, self._command()
            clause.piped_from = before
        return clause

    def _command(self) -> Clause:
        clause, keyword = Clause(self.at), self._keyword()
        self.script.clauses.append(clause)
        if keyword.startswith("time"):  # after a pipe it is the program
            keyword = ""
        self.skip(keyword)
        if keyword:
            self._compound(keyword, clause)
        self._words(clause, is_simple=not keyword)
        if self.at == clause.start:
            self.give_up(self.at)
            self.at = min(self.at + 1, self.end)
        return clause

    def _compound(self, keyword: str, clause: Clause) -> None:
        if keyword in _CLOSERS:
            clause.body = self.commands(_CLOSERS[keyword])
        elif keyword in ("while", "until"):
            clause.body = self.commands("do") + self.commands("done")
        elif keyword in ("for", "select"):
            self._for(clause)
        elif keyword == "case":
            self._case(clause)
        elif keyword == "((":
            self.double_parentheses(Word(self.at))
        elif keyword == "[[":
            self._test()
        elif keyword == "function":
            self.skip_blanks()
            name = self.word()
            self.skip_blanks()
            self.take(_PARENTHESES)
            self._function(name)
        elif keyword == "coproc":
            self.script.obscure.append(clause.start)
            self.skip_blanks()
            self.take(_COPROCESS_NAME)
            with self.nested():
                self._command()
        else:
            self.give_up(clause.start)

    def _words(self, clause: Clause, is_simple: bool) -> None:
        """A compound command is followed by redirections only."""
        while True:
            self.skip_blanks()
            if operator := self.take(_REDIRECTION):
                self._redirection(operator, clause)
            elif not is_simple:
                return
            elif len(clause.words) == 1 and self.take(_PARENTHESES):
                self._function(clause.words.pop())
                return
            elif (word := self.word()).end > word.start:
                clause.words.append(word)
            else:
                break
        if _ARITHMETIC_COMMAND.match(self.code, clause.start) and clause.words:
            self.note_arithmetic(Span(clause.words[0].end, clause.words[-1].end))

    def _redirection(self, operator: str, clause: Clause) -> None:
        start, kind = self.at - len(operator), operator.lstrip("0123456789")
        self.skip_blanks()
        if kind in ("<<", "<<-") and (written := self.take(_DELIMITER)):
            delimiter = re.sub(r"""['"\\]""", "", written)
            opening = Span(self.at - len(written), self.at)
            clause.input.append(body := Word(self.end, self.end))
            self.awaited.append(
                HereDocument(delimiter, delimiter != written, kind == "<<-", body, opening)
            )
            return
        target = self.word()
        if kind == "<<<" or (kind == "<" and self.code.startswith("<(", target.start)):
            clause.input.append(target)
        is_descriptor = _DESCRIPTOR.fullmatch(self.code, target.start, target.end)
        if kind[0] == "{" or (kind[-1] == "&" and not is_descriptor):
            self.script.obscure.append(start)

    def _function(self, name: Word) -> None:
        self.script.functions.add(self.code[name.start : name.end])
        self.skip_lines()
        with self.nested():
            self._command()

    def _for(self, loop: Clause) -> None:
        keyword = Word(loop.start, self.at)
        self.skip_blanks()
        if self.skip("(("):
            self.double_parentheses(Word(self.at))
        else:
            head = Clause(loop.start, [keyword, self.word()])
            self.script.clauses.append(head)
            self.skip_lines()
            if self.take(_IN):
                self._words(head, is_simple=True)
        self.skip_blanks()
        self.skip(";")
        self.skip_lines()
        if (opener := self._keyword()) in ("do", "{"):
            self.skip(opener)
            loop.body = self.commands(_CLOSERS[opener])
        else:
            self.give_up(loop.start)

    def _case(self, clause: Clause) -> None:
        self.skip_blanks()
        self.word()
        self.skip_lines()
        self.take(_IN)
        self.skip_lines()
        while not self.take(_ESAC):
            self.skip("(")
            while True:
                self.skip_blanks()
                self.word()
                self.skip_blanks()
                if not self.skip("|"):
                    break
            if not self.skip(")"):
                self.give_up(clause.start)
                return
            clause.body += self.commands("esac")
            self.skip_lines()

    def _test(self) -> None:
        start, before, last = self.at, self.at, ""
        self.skip_lines()
        while not self.take(_TEST_END):
            if last == "=~" or not self.take(_TEST_OPERATOR):
                word = self.word(is_regex=last == "=~")
                if word.start == word.end:
                    self.give_up(start)
                    return
                self.script.tests.append(word)
                if _COMPARISON.fullmatch(last):
                    self.note_arithmetic(Span(before, word.end))
                last = self.code[word.start : min(word.end, word.start + 4)]
                before = before if _COMPARISON.fullmatch(last) else word.start
            self.skip_lines()
