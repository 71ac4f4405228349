import asyncio
import subprocess
import sys

from infra.worker.process_backend import ProcessBackend
from tests.infra.worker.harness import Run, in_event_loop, log_of

# Each with the line at which it stops.
FAILING = {
    "false": 1,
    "false | cat": 1,
    "#!/bin/bash -x\nfalse": 2,
    "#!/usr/bin/env bash\n\nx=$(false | cat)": 3,
    'trap "echo bye" EXIT\nls "/data/${dya}"': 2,
    "f() {\n  false\n  echo after\n}\nf 2>/dev/null | cat": 2,
    "seq 3 | while read n; do\n  false\n  echo after\ndone": 2,
    "exec 2>/dev/null\necho $(false)\n(exit 3) | head -1": 3,
    "yes | false": 1,
    "cat <<E | grep b\na\nE": 1,
}


@in_event_loop
async def test_a_failure_stops_the_script_and_the_log_says_where_and_how_to_go_on():
    async with ProcessBackend([]) as worker:
        for code, line in FAILING.items():
            run = Run(worker, f"{code}\necho after")
            assert (await run).exit_code in (1, 3), code
            assert "after" not in run.log.replace("after any", "")
            advice = run.log.splitlines()[-1].lower()
            assert f"line {line}" in advice, code
            assert "`|| true`" in advice
            assert "`set +euo pipefail`" in advice


@in_event_loop
async def test_the_ways_out_work_and_a_script_that_ends_by_itself_needs_no_advice():
    async with ProcessBackend([]) as worker:
        for code in [
            "false || true",
            "set +euo pipefail; false | cat; : $x",
            "#!/bin/bash +e\nfalse",
        ]:
            assert await log_of(worker, f"{code}\necho after") == "after\n"
        for code in [
            "exit 1",
            "set +e; false; exit",
            ":\n:; test a = b\n",
            "(false) & wait; exit 1",
        ]:
            run = Run(worker, code)
            assert ((await run).exit_code, run.log) == (1, "")


@in_event_loop
async def test_other_shells_stop_at_a_failure_too():
    async with ProcessBackend([]) as worker:
        for run in [
            Run(worker, "#!/bin/sh\nfalse; echo went on"),
            Run(worker, '#!/usr/bin/env sh\necho "went on to /data/$dya"'),
            Run(worker, "false; echo went on", settings={"interpreter": "sh"}),
        ]:
            assert (await run).exit_code
            assert "went on" not in run.log and "`set +eu`" in run.log
        for code in ["#!/bin/sh\nset +eu; false; : $x", "#!/bin/sh +e\nfalse"]:
            assert await log_of(worker, f"{code}\nyes | head -1") == "y\n"


@in_event_loop
async def test_a_trace_shows_only_the_scripts_own_commands():
    async with ProcessBackend([]) as worker:
        log = await log_of(worker, "set -x; true | cat")
    assert sorted(log.splitlines()) == ["+ cat", "+ true"]


READER_LEAVES = [
    "seq 1 100000 | head -1",
    "seq 1 100000 |& cat | # why\n  head -1",
    'x=$(yes 1 | head -1); echo "$x"',
    'echo "`yes 1 | head -1`"',
    "if seq 1 100000 | grep -q 1; then echo 1; fi",
    "! yes | grep -q y || echo 1",
    "yes 1 | head -1 || echo failed",
    "f() { yes 1 | head -1; }; f",
    "while :; do echo 1; done | head -1",
    "case a in a|b) yes 1;; esac | head -1",
    "cat <<E\n$(yes 1 | head -1)\nE",
    "eval 'yes 1 | head -1'",
    "trap 'echo failed' ERR; yes 1 | head -1",
    "f() { yes 1 | head -1; }; export -f f; bash -o pipefail -c f",
    '. "$PWD/lib.sh"; first',
]


@in_event_loop
async def test_a_producer_whose_reader_has_left_is_no_failure():
    files = {"lib.sh": b"first() { yes 1 | head -1; }"}
    async with ProcessBackend([]) as worker:
        logs = await asyncio.gather(*(log_of(worker, code, files=files) for code in READER_LEAVES))
    assert dict(zip(READER_LEAVES, logs, strict=True)) == dict.fromkeys(READER_LEAVES, "1\n")


AS_IN_BASH = r"""
false || echo "$? ${PIPESTATUS[*]}" | cat
(exit 3) | (exit 4) | true || echo "$? ${PIPESTATUS[*]}"
if false | cat; then echo wrong; fi
f() { cat | tr a b; }; f <<< a
[[ a =~ ^(a|b)$ && a == @(a|b) ]] && echo 'a | b' "a | b" a\|b $((1 | 2)) ${x:-a|b} >| file
cat <<'A' | cat - file <(echo $LINENO | cat) # a | b
a | b
A
sleep 9 & jobs -r | wc -l; kill $!
for n in 1 2; { echo $n; } | tac
trap 'echo once' ERR; set +e; g() { false; false; }; g
tail -1 "$0"
exit
a | b
"""


@in_event_loop
async def test_all_else_is_as_under_bashs_own_flags(tmp_path):
    (script := tmp_path / "script").write_text(AS_IN_BASH)
    command = ["bash", "-euo", "pipefail", script]
    expected = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    async with ProcessBackend([]) as worker:
        assert await log_of(worker, AS_IN_BASH) == expected.stdout


@in_event_loop
async def test_a_shebang_adds_flags_to_bash_or_chooses_another_program():
    flags = "\n[[ $- == *e* && $- == *f* && -o pipefail ]]; echo *"
    async with ProcessBackend([]) as worker:
        for line in ("#!/bin/bash -f", "#! /usr/bin/env -S bash --norc -o noglob # why"):
            assert await log_of(worker, line + flags) == "*\n"
        assert await log_of(worker, "#!/bin/bash -f" + flags, settings={"interpreter": "bash"})
        assert await log_of(worker, f"#!{sys.executable} -I\nprint(1 | 2)") == "3\n"
        assert await log_of(worker, "#!/bin/sh\necho a", settings={"interpreter": "tac"})
        assert "/no/ksh: No such file" in (await Run(worker, "#!/no/ksh\n")).message
