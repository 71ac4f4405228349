from random import Random

import pytest

from domain.kernel.errors import Invalid
from domain.parameters.conditions import condition_problems, holds


@pytest.mark.parametrize(
    ("condition", "value", "answer"),
    [
        ("x > 9", "10", True),
        ("0 < x <= 1", "0.5", True),
        ("x == '007'", "007", True),
        ("x == 7", "007", False),
        ("int(x) == 7", "007", True),
        ("x is None", "None", True),
        ("x", "", False),
        ("x", "0", False),
        ("x", "False", False),
        ("x", "false", False),
        ("not x", "false", True),
        ("x == True and x is True and x == 'true'", "true", True),
        ("x != False", "false", False),
        ("x in ['eu', 'us']", "eu", True),
        ("x not in {1, 2}", "2", False),
        ("x.lower().endswith(('.csv', '.tsv'))", "A.CSV", True),
        ("str(x)[6:] == '01'", "20270101", True),
        ("x != 0 and 1 / x > 0", "0", False),
        ("x > 0\nand x < 2", "1", True),
        ("x == 1", "2 or True", False),
        ("x == 'a'", "b' or 'a", False),
    ],
)
def test_answers(condition, value, answer):
    assert not list(condition_problems(condition, ["x"]))
    assert holds(condition, {"x": value}) is answer


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("x = 1", "no Python expression"),
        ("x > 0 && x < 2", "no Python expression"),
        ("x\0", "no Python expression"),
        ("${x} > 0", "no placeholders"),
        ("x == eu", "write 'eu'"),
        ("x == true", "Did you mean 'True'"),
        ("count.rows > 0", "inputs: {rows: count.rows}"),
        ("x is 1", "Compare others with =="),
        ("x ** x", "cannot hold"),
        ("open(x)", "cannot hold"),
        ("x.format(x)", "cannot hold"),
        ("f'{x}'", "cannot hold"),
        ("[y for y in x]", "cannot hold"),
        ("(y := 1)", "cannot hold"),
        ("max(x, key=len)", "cannot hold"),
        ("max(*x)", "cannot hold"),
        ("-" * 900 + "x", "deep|cannot be read"),
        ("x is " + "-" * 900 + "x", "is for None|cannot be read"),
        ("~" * 900 + "x", "cannot hold|cannot be read"),
    ],
)
def test_refusals(condition, cause):
    [problem] = condition_problems(condition, ["x"])
    assert any(each in problem for each in cause.split("|"))


@pytest.mark.parametrize("condition", ["x > 0", "x * 9999999999", "int(x)", "1 / (len(x) - 5)"])
def test_one_with_no_answer_says_so_and_quotes_no_value(condition):
    with pytest.raises(Invalid, match=r"has no answer.*x is text") as refusal:
        holds(condition, {"x": "ana@x"})
    assert "ana" not in str(refusal.value)


def test_an_erased_value_decides_nothing():
    with pytest.raises(Invalid, match="whose value was erased"):
        holds("x != 'a'", {"x": "[erased by erasure_0123]"})


def test_on_numbers_it_agrees_with_python():
    random = Random(1)
    signs = ["+", "-", "*", "//", "%", "<", "<=", "==", "!=", ">", "and", "or", "and not"]

    def expression(depth):
        if depth == 0:
            return random.choice(["x", "y", "0", "2", "-1.5"])
        parts = [expression(random.randrange(depth)) for _ in range(3)]
        return f"({parts[0]} {random.choice(signs)} {parts[1]} {random.choice(signs)} {parts[2]})"

    for _ in range(300):
        condition, values = expression(3), {name: random.randrange(-2, 3) for name in "xy"}
        texts = {name: str(value) for name, value in values.items()}
        try:
            expected = bool(eval(condition, {}, values))
        except ZeroDivisionError:
            with pytest.raises(Invalid, match=r"by zero|modulo"):
                holds(condition, texts)
        else:
            assert holds(condition, texts) is expected, condition
