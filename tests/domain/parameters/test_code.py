from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.kernel.errors import Invalid
from domain.parameters.code import render, variables
from domain.parameters.mistakes import code_problems, environment_problems, value_problems
from tests.domain.parameters.support import MOMENT, REPEATED, run
from tests.domain.schedules.support import seeded
from tests.support.effort import calls_made_by

LANGUAGES = ["shell", "python"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_lists_the_variables_that_code_uses(language):
    code = "f '${b}' ${yyyyMMdd-1d} \"${a} ${b}\" ${d:0:4}  # ${unused}"
    assert variables(code, language) == ["b", "yyyyMMdd-1d", "a"]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("placeholder", "says"),
    [
        ("${yyyymmdd}", "Did you mean ${yyyyMMdd}?"),
        ("${YYYY-MM-DD}", "Did you mean ${yyyy-MM-dd}?"),
        ("${yyyyMMdd-1}", "Did you mean ${yyyyMMdd-1d}?"),
        ("${HH}", "needs both yyyy and MM"),
        ("${timestamp}", "Declare a parameter"),
    ],
)
def test_refuses_a_date_that_nothing_would_fill(language, placeholder, says):
    (problem,) = code_problems(f"f '{placeholder}' '{placeholder}'", language, [])
    assert says in problem


@pytest.mark.parametrize(
    "script",
    [
        "echo ${HOME} ${DD_API_KEY} ${MM_HOME} ${address} ${TIMESTAMP} ${yyyy-MM-dd}",
        "echo ${dd} ${dd:0:1}",
        "yyyy=2024; echo ${yyyy} ${yyyy:2} ${#yyyy}",
        "for mm in 01 02; do echo ${mm}; done",
        "read -r HH ss < file; echo ${HH}${ss}",
        "export timestamp=$(date +%s); echo ${timestamp}",
        "export a=$HOME mm=01; echo ${mm}",
        "echo ${" + "hh24" * 45 + "x}",
        "# once ${YYYYMMDD}",
    ],
)
def test_accepts_what_is_known_assigned_or_no_date(script):
    assert code_problems(script, "shell", ["dd"]) == []


@pytest.mark.parametrize("language", [*LANGUAGES, "sql/postgresql", "text"])
@pytest.mark.parametrize(
    ("written", "ours"),
    [
        ("$[yyyyMMdd-1]", "${yyyyMMdd-1d}"),
        ("$[yyyy-mm-dd hh24:mi:ss-1/24]", "${yyyy-MM-dd HH:mm:ss-1H}"),
        ("$[add_months(yyyyMMdd,-1)]", "a date expression"),
        ("{{ ds }}", "${yyyy-MM-dd}"),
        ("{{ds_nodash}}", "${yyyyMMdd}"),
        ("{{ data_interval_start | ds }}", "a date expression"),
        ("{{ macros.ds_add(ds, -7) }}", "a date expression"),
        ("{{ params.day }}", "${day}"),
        ("{{ day }}", "${day}"),
        ("{{ var.value.bucket }}", "declare it in params"),
        ("${system.biz.date}", "${bizdate}"),
        ("${bdp.system.cyctime}", "${cyctime}"),
        *((f"${{{typed}}}", "${day}") for typed in ("dya", "DAY", " day ", "days", "dy", "dau")),
        ("${biz_date}", "${bizdate}"),
        ("${bizdate-1}", "${yyyyMMdd-1d}"),
    ],
)
def test_a_placeholder_that_nothing_fills_is_refused_with_ours(language, written, ours):
    known = ["day", "bizdate"]
    (problem,) = code_problems(f"f '{written}' '{written}'", language, known)
    assert written in problem
    assert ours in problem
    assert code_problems(f"f '${{literal:{written}}}'", language, known) == []


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("shell", "docker ps --format '{{.Name}} {{json .}}' ${HOME} '${HOME}' $[x+1]"),
        ("shell", "dd=1; days=2; echo $[dd+1] '${days}' \\$[yyyyMMdd] # {{ ds }}"),
        ("shell", 'sed "s/{{day}}/${day}/" template; echo "${dya}"'),
        ("python", 'days = 2; print(f"${amount} ${days} ${days:.2f}", "{{ name }}")'),
        ("shell", ". ./settings; echo $(ls ${DAY}) ${retries-3}"),
        ("python", 'print(f"{{day}} {{{day}}} {{ts}}", "{{day}} {}".format(1))'),
        ("sql/postgresql", "select '$.day', '$5', '$dog', $day$ a $day$, '${literal:$day}'"),
        ("python", 'Template("${days} {{ ds }}").substitute(days=1, **{"ds": 2})'),
        ("sql/postgresql", "select '{{1,2},{3,4}}', '$[0].day', '${HOME}', '${dog}' -- {{ ds }}"),
    ],
)
def test_ordinary_text_is_no_placeholder(language, code):
    assert code_problems(code, language, ["day", "home"]) == []


@pytest.mark.parametrize(
    ("language", "code", "says"),
    [
        ("shell", "for f in $(ls /data/${dya}); do :; done", "Did you mean ${day}?"),
        ("shell", 'echo "n=`wc -l ${dya}.csv`"', "Did you mean ${day}?"),
        ("shell", "rm -r /data/${day-1}", "Only a date expression takes steps"),
        ("shell", 'echo "${day+1d}"', "Only a date expression takes steps"),
        ("python", 'print(f"{x} {{ ds }}")', "Write ${yyyy-MM-dd}"),
        ("sql/sqlite", "delete from t where day = '$day'", "Write ${day}."),
    ],
)
def test_a_slip_that_would_not_stop_the_code_is_refused(language, code, says):
    (problem,) = code_problems(code, language, ["day"])
    assert says in problem


def test_a_declared_value_is_checked_too():
    params = {"a": "$[yyyyMMdd-1]", "b": "$bizdate", "c": "/${bizdat}", "d": "${HOME} ${a} ${HH}"}
    problems = dict(value_problems(params))
    assert problems.keys() == {"a", "b", "c"}
    assert "${yyyyMMdd-1d}" in problems["a"]


@pytest.mark.parametrize("name", ["KEY", "path"])
def test_what_is_only_in_the_environment_is_refused_where_nothing_reads_that(name):
    def is_refused(code, language):
        declared = {"day": "1", "path": "/in/${day}"}
        return bool(environment_problems(code % f"${{{name}}}", language, declared, ["KEY"]))

    assert is_refused("print('%s')", "python")
    assert is_refused("echo '%s'", "shell")
    assert not is_refused("echo %s", "shell")
    assert not is_refused("sh -c 'echo %s'", "shell")


@pytest.mark.parametrize("text", ["${v}", "${yyyyMMdd}", "$[yyyyMMdd-1]", "{{ ds }}"])
@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("shell", 'echo "%s" ${v}'),
        ("shell", "echo '%s ${v}'"),
        ("shell", "cat <<E\n%s ${v}\nE"),
        ("shell", "cat <<'E'\n%s ${v}\nE"),
        ("python", "print('%s ${v}')"),
    ],
)
def test_a_literal_arrives_as_it_is_written(language, code, text):
    code %= f"${{literal:{text}}}"
    assert run(language, code, {"v": "1"}) == run(language, code, v="1") == f"{text} 1\n"


def test_a_shebang_chooses_how_an_outside_value_is_read():
    code = render("#!/usr/bin/env python3\nprint('${v}')", "shell", {"v": "1"}, ["v"], MOMENT)
    assert "environ" in code
    with pytest.raises(Invalid, match="Read it from the environment"):
        render("#!/usr/bin/perl\nprint '${v}'", "shell", {"v": "1"}, ["v"], MOMENT)


def test_a_script_from_a_windows_editor_runs():
    assert run("shell", "\ufeffcat <<E\r\n${v}\r\nE\r\n\r\n", v="1") == "1\n"


def test_pasting_cannot_exhaust_memory():
    with pytest.raises(Invalid, match="Read the long ones from the environment"):
        render("${v}" * 1000, "shell", {"v": "x" * 60_000}, [], MOMENT)


PIECES = [
    *"'\"`\\#()[]{}$\n f;",
    "${v}",
    "${",
    "$(",
    "$((",
    "$'",
    "<<E\n",
    "<<'E'\n",
    "\nE\n",
    "'''",
]


@pytest.mark.parametrize("language", LANGUAGES)
@seeded(300)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_code_however_broken_gets_an_outside_value_written_in(language, code):
    try:
        rendered = render(code + "${v}", language, {"v": "secret"}, ["v"], MOMENT)
    except Invalid as refusal:
        rendered = str(refusal)
    assert "secret" not in rendered


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("piece", REPEATED)
def test_the_cost_is_linear(language, piece):
    def check_and_render(code):
        code_problems(code, language, [])
        with suppress(Invalid):
            render(code, language, {"v": "1", "w": "`a`"}, ["v", "w"], MOMENT)

    def cost(size):
        return calls_made_by(lambda: check_and_render("${v} " + piece * (size // len(piece))))

    assert cost(4000) < 9 * cost(500)
