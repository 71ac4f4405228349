import pytest

from domain.kernel.errors import Invalid
from tests.domain.parameters.support import AWKWARD, run

# Each comes to <value>.
PLACES = [
    "'<' + ${v} + '>'",
    "'<${v}>'",
    '"<${v}>"',
    '"""<${v}>"""',
    "r'\\<${v}>'[1:]",
    "b'<${v}>'.decode()",
    "f'{chr(60)}${v}>'",
    "rf'{{<${v}>}}'[1:-1]",
    "('<'  # it's ${v}\n  \"${v}\" f'>')",
    "'<' \\\n '${v}>'",
    "'<${v}${empty}>'",
    "'#<${v}>'.lstrip('#')",
]


@pytest.mark.parametrize("value", AWKWARD)
def test_an_outside_value_is_literal_wherever_it_stands(value):
    code = "'''About ${v}.'''\n" + "".join(f"x = {place}\nprint(x)\n" for place in PLACES)
    assert run("python", code, v=value, empty="") == f"<{value}>\n" * len(PLACES)


def test_bare_values_are_numbers_if_they_look_it():
    code = "print([${n} ** 2, ${x} * 2, ${code}, ${flag}, f'{${n} + 1:03}'])"
    printed = run("python", code, n="-3", x="1.25", code="007", flag="False")
    assert printed == "[9, 2.5, '007', False, '-02']\n"


def test_declared_values_and_dates_are_pasted():
    code = "print(sum(${sizes}), '${yyyyMMdd-1d}', '${other}')"
    assert run("python", code, {"sizes": "[1, 2]"}) == "3 20210809 ${other}\n"


@pytest.mark.parametrize("code", ["f'{${v}}'", "f'{{{d[\"${v}\"]}}}'", "table_${v} = 1"])
def test_a_place_that_needs_code_is_refused_with_the_remedy(code):
    with pytest.raises(Invalid, match=r"'v' is .* Assign it first"):
        run("python", code, v="print(1)")
