import shutil

import pytest

from domain.sql.syntax import syntax_of
from infra.server.formatting.sql import formatted
from tests.support.cli import Cli


def test_sql_is_laid_out_and_names_strings_and_parameters_stay(project):
    code = (
        "-- daily\nselect value,  user as   data, 'a  select;' from sales_${yyyyMMdd -1d} "
        "where day=:from and x like ${like} -- why\n and y::int > 1;delete from t"
    )
    once = project.post("format", {"type": "sql", "code": code})["code"]
    assert once == (
        "-- daily\n"
        "SELECT value,\n"
        "       user AS data,\n"
        "       'a  select;'\n"
        "FROM sales_${yyyyMMdd -1d}\n"
        "WHERE day=:from\n"
        "  AND x LIKE ${like} -- why\n"
        "  AND y::int > 1;\n\n"
        "DELETE\nFROM t\n"
    )
    assert project.post("format", {"type": "sql", "code": once})["code"] == once


@pytest.mark.parametrize(
    ("engine", "kept"),
    [
        ("postgresql", "$f$ select  1;\n select 2 $f$"),
        ("postgresql", "'a'\n'b'"),
        ("postgresql", "/* a /* b */  from */"),
        ("postgresql", "U&'d\\0061t'"),
        ("postgresql", "x'00', n'é', a->>'b', a[1:n], 1.5e-3"),
        ("mysql", "'it\\'s  from', \"a  from\", @from, 1 # it's  from\n"),
        ("sqlite", "[a  from]"),
    ],
)
def test_what_an_engine_quotes_stays(engine, kept):
    result = formatted(f"select {kept} from t -- last\n;select 2", syntax_of(engine))
    assert all(part in result for part in kept.split(", ")), result
    assert "-- last\n;" in result


def test_python(project, tmp_path):
    cli = Cli(project)
    (script := tmp_path / "load.py").write_text("x=[${n},'${yyyy-MM-dd}'];print( x )")
    cli("format", script, "--write")
    assert script.read_text() == "x = [${n}, '${yyyy-MM-dd}']\nprint(x)\n"


@pytest.mark.skipif(not shutil.which("shfmt"), reason="shfmt is not on PATH.")
def test_shell(project, tmp_path):
    cli = Cli(project)
    (script := tmp_path / "load.sh").write_text("if true;then\necho  ${yyyy-MM-dd HH:mm -1d}\nfi")
    assert cli("format", script).out == "if true; then\n  echo ${yyyy-MM-dd HH:mm -1d}\nfi\n"
    script.write_text("if true")
    assert "cannot be formatted" in cli("format", script, expect=1).err
