import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from domain.sql.binding import bind
from domain.sql.statements import statements
from domain.sql.syntax import syntax_of

TEXT = st.lists(
    st.sampled_from([*";:%'\"\\?\n`[]#é ", "--", "/*", "*/", "$$", ":x", "%s", "begin", "end"])
).map("".join)


@settings(max_examples=150)
@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=3), TEXT)
def test_sqlite_sees_each_string_and_value_as_it_was(parts, value):
    syntax, script = syntax_of("sqlite"), ""
    for text, comment in parts:
        block, line = comment.replace("*/", ""), comment.replace("\n", "")
        quoted = text.replace("'", "''")
        script += f"/* {block.replace('*/', '')} */ select '{quoted}', :x, '<${{x}}>' --{line}\n;"
    with closing(sqlite3.connect(":memory:")) as database:
        bound = (bind(s.text, syntax, {"x": value}, "qmark") for s in statements(script, syntax))
        rows = [database.execute(*each).fetchone() for each in bound]
    assert rows == [(text, value, f"<{value}>") for text, _ in parts]


@pytest.mark.parametrize(
    ("engine", "script", "expected"),
    [
        ("postgresql", "a$b$; c$b$", ["a$b$", "c$b$"]),
        ("postgresql", "a '\\'; b /* /* */ ; */; -- c", ["a '\\'", "b /* /* */ ; */"]),
        ("postgresql", "create rule r do (a; b); c", ["create rule r do (a; b)", "c"]),
        ("postgresql", "begin; a;\r\nend", ["begin", "a", "end"]),
        ("mysql", "select 1--1; b", ["select 1--1", "b"]),
        (
            "mysql",
            "create event e do begin case a when 1 then b; end case; end; c",
            ["create event e do begin case a when 1 then b; end case; end", "c"],
        ),
        (
            "sqlite",
            "create trigger t begin select new.end; end; c",
            ["create trigger t begin select new.end; end", "c"],
        ),
        ("hive", 'a "\\";"; b', ['a "\\";"', "b"]),
        ("spark", r"""a r'\'; b R"\"; c or'\';'""", [r"a r'\'", 'b R"\\"', r"c or'\';'"]),
        ("hive", r"a r'\'; b", [r"a r'\'", "b"]),
        (
            "spark",
            "x: begin if a then b; end if; end x; c",
            ["x: begin if a then b; end if; end x", "c"],
        ),
        ("trino", "a -- b\r; c $$;$$", ["a -- b", "c $$;$$"]),
        (
            "trino",
            "a; insert into t with function f() begin return 1; end select begin from u; b",
            ["a", "insert into t with function f() begin return 1; end select begin from u", "b"],
        ),
        ("trino", "a 'never closed; b", ["a 'never closed; b"]),
        ("postgresql", "\ufeffa", ["a"]),
    ],
)
def test_where_statements_end(engine, script, expected):
    assert [statement.text for statement in statements(script, syntax_of(engine))] == expected


@pytest.mark.parametrize(
    ("style", "sql", "arguments"),
    [
        ("format", "%s %% 2", ("1",)),
        ("pyformat", "%(p1)s %% 2", {"p1": "1"}),
        ("named", ":p1 % 2", {"p1": "1"}),
        ("numeric", ":1 % 2", ("1",)),
    ],
)
def test_each_drivers_style(style, sql, arguments):
    assert bind(":x % 2", syntax_of(""), {"x": "1"}, style) == (sql, arguments)
