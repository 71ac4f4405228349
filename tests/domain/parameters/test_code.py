from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.kernel.errors import Invalid
from domain.parameters.code import code_problems, render, variables
from tests.domain.parameters.support import MOMENT, REPEATED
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
