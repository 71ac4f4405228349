"""What well-known commands do with their words: run them as a program, print them, or keep them."""

import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest

from domain.parameters.shell_syntax import ASSIGNMENT, Clause, Word

_LONGEST_NAME = 200
_BEFORE_COMMAND = re.compile(r"sudo|exec|env|command|nohup|\w+(\[.*\])?\+?=.*", re.S)
_WRAPPER = re.compile(r"sudo|exec|env|command|nohup|nice|timeout|xargs|docker|kubectl|uv")
DECLARES = re.compile(r"export|local|declare|typeset|readonly")
_FILTER = re.compile(r"cat|tee|tr|cut|head|tail|sort|uniq|grep")

_JOINS_ITS_WORDS = re.compile(r"eval|trap|watch|ssh|su")
# Each with the option that comes before its program.
_INTERPRETERS = {
    re.compile(r"(?:ba|da|k|z)?sh|python[\d.]*|source|\."): re.compile(r"-\w*c"),
    re.compile(r"perl|ruby|node"): re.compile(r"-\w*[eE]|--eval"),
}
_SQL_CLIENTS = {
    re.compile(r"psql"): re.compile(r"-\w*c|--command"),
    re.compile(r"mysql|mariadb|hive|beeline|spark-sql|trino"): re.compile(r"-\w*e|--execute"),
    re.compile(r"impala-shell"): re.compile(r"-q|--query"),
    re.compile(r"sqlite3|duckdb"): re.compile(r"-c|-cmd"),
}
_AWK = re.compile(r"[gm]?awk")
_RUNS_PROGRAMS = re.compile(
    "|".join(each.pattern for each in (_JOINS_ITS_WORDS, *_INTERPRETERS, *_SQL_CLIENTS, _AWK))
)


class Command:
    def __init__(self, code: str, clause: Clause) -> None:
        self._code = code
        self.piped_from = clause.piped_from
        self.input, self.body, words = clause.input, clause.body, clause.words
        first = next((n for n, w in enumerate(words) if not self._is_before_command(w)), len(words))
        self._before, self._words = words[:first], words[first:]
        self.name = self._name(self._words[0]) if self._words else ""

    def assignments(self) -> Iterator[tuple[str, Word]]:
        """Each variable that it sets, with the word that gives the value."""
        operands = self._words[1:]
        for word in self._before + (operands if DECLARES.fullmatch(self.name) else []):
            if found := ASSIGNMENT.match(self._code, word.start, word.end):
                yield found[1], word.from_(found.end())
        if self.name in ("for", "select") and operands:
            yield from ((self._text(operands[0]), word) for word in operands[1:])

    def printed(self) -> list[Word]:
        operands = self._words[1:]
        if self.name == "echo":
            return [word for word in operands if not re.fullmatch(r"-[neE]+", self._text(word))]
        if self.name != "printf" or not operands or "%q" in (form := self._text(operands[0])):
            return []
        return operands[1:] if re.fullmatch(r"""["']?%s(\\+n)?["']?""", form) else operands

    @property
    def prints_its_input(self) -> bool:
        return bool(_FILTER.fullmatch(self.name))

    def program(self) -> tuple[list[Word], bool]:
        """The words that it runs as a program, and whether it runs its input as one."""
        names = [self._name(word) for word in self._words]
        at = next((n for n, name in enumerate(names) if _RUNS_PROGRAMS.fullmatch(name)), None)
        if at is None:
            return [], False
        name, operands = names[at], self._words[at + 1 :]
        is_run = at == 0 or any(
            map(_WRAPPER.fullmatch, (self.name, *map(self._name, self._before)))
        )
        for interpreter, option in _INTERPRETERS.items():
            if interpreter.fullmatch(name):  # whatever starts it, `sh -c` can mean nothing else
                words, runs_input = self._of_interpreter(operands, option)
                return words if is_run or name != "." else [], runs_input and is_run
        if not is_run:
            return [], False
        if _JOINS_ITS_WORDS.fullmatch(name):
            return [*operands, *self.input], False
        if _AWK.fullmatch(name):
            return self._positional(operands, r"-[vF]")[:1], False
        option = next(option for client, option in _SQL_CLIENTS.items() if client.fullmatch(name))
        words = list(self._values_of(option, operands))
        if name in ("sqlite3", "duckdb"):
            words += self._positional(operands, r"-c|-cmd|-separator")[1:]
        return words, not (name == "psql" and words)

    def _of_interpreter(
        self, words: list[Word], option: re.Pattern[str]
    ) -> tuple[list[Word], bool]:
        for word, (before, text) in zip(
            words, pairwise(["", *map(self._text, words)]), strict=True
        ):
            if option.fullmatch(before):
                return [word], False
            if text in ("-", "-s", "/dev/stdin"):
                break
            is_options_value = re.fullmatch(r"-\w*[oWX]", before)
            if not (text.startswith("-") or is_options_value):  # a file, and then its arguments
                return [word] if text.startswith("<(") else [], False
        return [], True

    def _values_of(self, option: re.Pattern[str], words: list[Word]) -> Iterator[Word]:
        for word, following in zip_longest(words, words[1:]):
            text = self._text(word)
            if following and option.fullmatch(text):
                yield following
            elif (found := option.match(text)) and text[found.end() :][:1] in ("=", '"', "'"):
                yield word.from_(word.start + found.end() + (text[found.end()] == "="))

    def _positional(self, words: list[Word], takes_a_value: str) -> list[Word]:
        texts = ["", *map(self._text, words)]
        return [
            word
            for word, (before, text) in zip(words, pairwise(texts), strict=True)
            if not text.startswith("-") and not re.fullmatch(takes_a_value, before)
        ]

    def _is_before_command(self, word: Word) -> bool:
        return bool(_BEFORE_COMMAND.fullmatch(self._text(word)))

    def _name(self, word: Word) -> str:
        return re.sub(r"""['"\\]""", "", self._text(word)).rpartition("/")[2]

    def _text(self, word: Word) -> str:
        """Its beginning, as it is written."""
        return self._code[word.start : min(word.end, word.start + _LONGEST_NAME)]
