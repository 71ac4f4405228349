"""What a statement in the binlog means for the tables that are followed."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

Name = tuple[str, str]
"""A database, and a table in it."""

_COMMENTS = re.compile(r"/\*M?!\d*|/\*.*?\*/|\*/|^\s*(#|-- ).*?$", re.S | re.M)
_WORD = r'`(?:[^`]|``)+`|"[^"]+"|[\w$]+'
_TABLE = rf"(?:(?P<schema>{_WORD})\s*\.\s*)?(?P<table>{_WORD})"
_TRUNCATE = re.compile(rf"truncate\s+(?:table\b\s*)?{_TABLE}", re.I)
_DEFINITION = re.compile(
    r"(?:alter\s+(?:online\s+|ignore\s+)*|create\s+(?:or\s+replace\s+)?)table\b\s*"
    rf"(?:if\s+(?:not\s+)?exists\s+)?{_TABLE}(?P<rest>.*)",
    re.I | re.S,
)
_ONLY_INDEXES = re.compile(
    rf"(\s*((add|drop)\s+(fulltext\s+)?(index|key)(\s+({_WORD}))?\s*(\(([^()]|\(\d+\))*\))?"
    r"|(algorithm|lock|auto_increment)\s*=\s*\w+|(disable|enable)\s+keys)\s*(,|$))+",
    re.I,
)
_WRITES = re.compile(r"(insert|update|delete|replace|load|select|do|call|with)\b", re.I)


class Effect(NamedTuple):
    kind: Literal["truncates", "redefines", "writes"]
    tables: list[str]


def bare(sql: str) -> str:
    sql = _COMMENTS.sub(" ", sql).strip()
    return re.sub(r"(?is)^set\s+statement\s.*?\sfor\s+", "", sql)


def effect_of(sql: str, database: str, tables: Mapping[Name, str]) -> Effect | None:
    """`database` is the statement's default one. In doubt a table counts as redefined."""
    words = {_unquoted(word).casefold() for word in (database, *re.findall(_WORD, sql))}
    named = [table for name, table in tables.items() if words.issuperset(map(str.casefold, name))]

    def subject(found: re.Match[str]) -> Name:
        return _unquoted(found["schema"] or database), _unquoted(found["table"])

    def in_any_case(found: re.Match[str]) -> list[str]:
        folded = [*map(str.casefold, subject(found))]
        return [table for name, table in tables.items() if [*map(str.casefold, name)] == folded]

    if found := _TRUNCATE.match(sql):
        exact = tables.get(subject(found))
        return Effect("truncates", [exact]) if exact else Effect("redefines", in_any_case(found))
    if found := _DEFINITION.match(sql):
        rest = found["rest"]
        if _ONLY_INDEXES.fullmatch(rest) or re.match(r"(?i)create\s+table\s+if\s", sql):
            return None
        reaches_others = re.search(r"(?i)\b(rename|exchange|convert)\b", rest)
        return Effect("redefines", named if reaches_others else in_any_case(found))
    if re.match(r"(?i)(rename|drop)\s+tables?\b", sql):
        return Effect("redefines", named)
    in_databases = [table for (schema, _), table in tables.items() if schema.casefold() in words]
    if re.match(r"(?i)(drop|create\s+or\s+replace)\s+(database|schema)\b", sql):
        return Effect("redefines", in_databases)
    # Through a trigger, a view or a function it may write any table of its database.
    return Effect("writes", named or in_databases) if _WRITES.match(sql) else None


def _unquoted(word: str) -> str:
    return word[1:-1].replace("``", "`") if word[:1] in ("`", '"') else word
