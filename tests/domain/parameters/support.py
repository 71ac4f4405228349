import os
import subprocess
import sys

from domain.parameters.code import render
from domain.parameters.values import Moment, resolve
from tests.domain.schedules.support import table, utc

MOMENT = Moment(table(cycle="day", at="03:01"), utc("2021-08-10T03:01"))

AWKWARD = [
    "it's; echo second",
    'two  spaces * "quoted" \\n \\',
    "$(echo ran) `echo ran` ${HOME} ${v} ${yyyyMMdd}",
    "line\nEOF\nFLOWLEDGER_END\necho ran",
    "''' + \"\"\" + {1+1} %s \\1 数据",
    "",
]

# Each, over and over, could make a parser go back again and again.
REPEATED = [
    "${",
    "${v}",
    "'${v}' ",
    "$(",
    "$(cat <<E\n",
    "<<'",
    "a[",
    "a",
    "read ",
    "sh -x ",
    "'\\",
    "]]",
    "a=$a|sh;",
    "a=$(b)",
    "a=$(echo $a) ",
    'a="$(echo $a)"; eval $a\n',
    "$((a+",
    "a@()",
    "[[ ${v} -gt ",
    "cat <<'E'\n${v}\nE\n",
]


def run(language, code, declared=None, /, **outside):
    values = resolve(declared or {}, outside, {}, MOMENT)
    rendered = render(code, language, values, outside, MOMENT)
    command = ["bash", "-euc"] if language == "shell" else [sys.executable, "-ISXutf8", "-c"]
    environment = {"PATH": os.environ["PATH"], **values}
    done = subprocess.run(
        [*command, rendered], env=environment, capture_output=True, encoding="utf-8", timeout=20
    )
    assert (done.returncode, done.stderr) == (0, ""), rendered
    return done.stdout
