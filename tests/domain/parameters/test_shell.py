import os
import subprocess

import pytest

from domain.kernel.errors import Invalid
from domain.parameters.code import render
from domain.parameters.mistakes import outside_problems
from tests.domain.parameters.support import AWKWARD, MOMENT, run

# Each prints <value>, and a newline.
PLACES = [
    "printf '<%s>\\n' ${v}",
    'echo "<${v}>"',
    "echo '<${v}>'",
    "printf %s $'<${v}>\\n'",
    "cat <<EOF\n<${v}>\nEOF",
    "cat <<'EOF'\n<${v}>\nEOF",
    'cat <<-"E F"\n\t<${v}>\n\tE F',
    "cat <<\\EOF | cat\n<${v}>\nEOF",
    "cat <<EOF\n$(printf '<%s>' '${v}')\nEOF",
    'cat <<< "<${v}>"',
    "echo \"$(printf '<%s>' ${v})\"",
    "echo \"`printf '<%s>' ${v}`\"",
    "echo \"$(case a in a) echo '<${v}>';; esac)\"",
    "printf '<%s>\\n' ${absent:-${v}}",
    'echo "<${absent:-${v}}>"',
    '# it\'s a comment\nx=${v}; echo "<$x>" # ${v}',
    ": \"it's\" \\' $# $((1 << 2)); echo '<${v}>'",
    '[[ ${v} == "$v" && 2 -gt 1 ]] && echo "<${v}>"',
    'a=(${v} x); (echo "<${a[0]}>")',
    '(v=other; echo "<${v}>")',
    "bash -c 'echo \"<$v>\"'",
    "bash -c 'echo \"<$1>\"' sh ${v}",
    "x=${v} bash -c 'echo \"<${x}>\"'",
    "eval 'echo \"<$v>\"'",
    'echo "<$v>" | sh -c cat',
    'f() { local -r x="$1"; echo "<$x>"; }; f "${v}"',
    'for ((i = 0; i < 1; i++)); do [ -z "$v" ] || [ "$v" != x ] && echo "<${v}>"; done',
    'n=0; while read -r _; do n=$((n + 1)); done <<< a; [[ $n -eq 1 ]] && echo "<${v}>"',
    'trap \'rm -f "$f"\' EXIT; f=$(mktemp); echo "<${v}>" > "$f"; cat "$f" 2>&1',
    'case "${v}" in (a|b) ;; *) printf -v x "<%s>" "${v}"; env timeout 9 echo "${x:0}";; esac',
    'awk \'BEGIN { print "<" ENVIRON["v"] ">" }\'',
    'find . -maxdepth 0 -name "$v"; false && aws s3 cp "$v" . && tar cf a "$v"; echo "<$v>"',
    'echo "$v" | grep -c python >/dev/null || echo "<$v>"',
]


@pytest.mark.parametrize("value", AWKWARD)
@pytest.mark.parametrize("script", PLACES)
def test_an_outside_value_is_literal_wherever_it_stands(script, value):
    assert run("shell", script, v=value) == f"<{value}>\n"


def test_each_construct_leaves_the_next_one_readable():
    value = AWKWARD[1]
    assert run("shell", "\n".join(PLACES), v=value) == f"<{value}>\n" * len(PLACES)


def test_bash_keeps_its_own_syntax():
    script = "x=1; echo ${x} ${d} ${d:0:4} $[x+1] '$[abc].id' \\${d}"
    assert run("shell", script, {"d": "20240131"}) == "1 20240131 2024 2 $[abc].id ${d}\n"
    assert run("shell", script, d="20240131") == "1 20240131 2024 2 $[abc].id ${d}\n"


def test_declared_values_and_dates_are_pasted():
    script = "printf '<%s>' ${flags} '${yyyy-MM-dd-1d}'"
    assert run("shell", script, {"flags": "-a -b"}) == "<-a><-b><2021-08-09>"


def test_an_outside_value_stays_data_through_a_declared_one():
    assert run("shell", "echo ${path}", {"path": "'/in/${v}'"}, v="a'; b") == "/in/a'; b\n"


def test_the_rest_of_a_quoted_here_document_stays_literal():
    script = "#!/bin/bash\ncat <<'EOF'\n$HOME `x` ${other} \\${v} \\\nEOF\necho $LINENO"
    assert run("shell", script, v="1") == "$HOME `x` ${other} \\1 \\\n5\n"


ARITHMETIC = [
    "echo $(( ${v} + 1 ))",
    "echo $(( (v) + 1 ))",
    "echo $[${v}+1]",
    "(( x = $v + 1 )); echo $x",
    'let "x = ${v} + 1"; echo $x',
    "declare -i x=${v}+1; echo $x",
    '[[ -n x && "${v}" -gt 1 ]] && echo 3',
    "s=0133; echo ${s:${v}:1}",
    "a=(0 1 3); echo ${a[${v}]}",
    "a[${v}]=3; echo ${a[2]}",
    "cat <<EOF\n$((${v} + 1))\nEOF",
]


@pytest.mark.parametrize("script", ARITHMETIC)
def test_arithmetic_takes_whole_numbers_only(script):
    assert run("shell", script, v="2") == "3\n"
    for value in ["a[$(echo ran >&2)]", "PATH=0", "other"]:
        with pytest.raises(Invalid, match="'v' is used in arithmetic"):
            run("shell", script, v=value)


def test_a_command_inside_arithmetic_takes_any_text():
    assert run("shell", 'echo $(( $(printf %s "${v}" | wc -c) + ${#v} ))', v="a b") == "6\n"


@pytest.mark.parametrize("script", ['eval "echo $(printf echo\\ %q "$v")"', 'echo echo "$v" || sh'])
def test_a_value_without_a_substitution_reaches_any_script(script):
    assert run("shell", script, v="it's; [a]") == "echo it's; [a]\n"


# Bash runs the command in one of HIDDEN_COMMANDS through each of these.
EVALUATING = [
    "x=${v}; echo $((x))",
    'f() { local -i n="$1"; }; f "${v}"',
    'f() { local -n n="${v}"; echo "$n"; }; f',
    'x=$v; a=(["$x"]=1)',
    'RANDOM="${v}"',
    'for OPTIND in "${v}"; do :; done',
    'read -r RANDOM <<< "${v}"',
    'printf -v RANDOM %s "${v}"',
    'declare -a n="${v}"',
    'n=(); declare n="${v}"',
    'read -ra n <<< a; typeset n="${v}"',
    'export -a n="${v}"',
    'declare "${v}=1"',
    'read "$v" <<< a',
    'a=(1); unset "$v"',
    'printf -v "$v" x',
    'printf "-v$v" x',
    '[ -v "$v" ]',
    'o=-v; test "$o" "$v"',
    "[[ -v $v ]]",
    "x=$v; [[ $x -eq 1 ]]",
    'x=$v; s=abc; echo "${s:x}"',
    'x=$v; declare -A m; a=(1); echo "${a[x]}"',
    ': "$v"; echo $((_))',
    "[[ $v =~ .* ]]; echo $((BASH_REMATCH))",
    'n=1; : "${m:=$v}"; n=$m; ((n))',
    "echo ${!v}",
    'echo "${v@P}"',
    "PS4=$v; set -x; :",
    "BASH_ENV=$v bash -c :",
    'echo >&"$v"',
    'compgen -W "$v"',
    'mapfile -C "$v" -c 1 <<< a',
    'builtin let x="$(printenv v)"',
    'command "let" "$v"',
    'let() { command let "$1"; }; let "$v"',
    'c=let; $c "$v"',
    "eval 'echo $((v))'",
    "trap 'let v' EXIT",
    "bash -c 'echo $(($1))' bash \"$v\"",
    "find . -maxdepth 0 -exec bash -c 'echo $((v))' \\;",
    'f() { eval "$1"; }; f "$v"',
    'echo "$v" > file; . ./file',
    'echo "$v" > file; bash < file',
    'echo "$v" > file; chmod +x file; ./file',
    "x=$v; echo `echo \\$((x))`",
    "x=$v; cat <<E\n$((x))\nE",
]
HIDDEN_COMMANDS = ["a[$(touch ran)]", "($(touch ran))", "a[`touch ran`]"]


@pytest.mark.parametrize("script", EVALUATING)
def test_a_substitution_is_refused_wherever_bash_would_run_it(script, tmp_path):
    for value in HIDDEN_COMMANDS:
        environment = {"PATH": os.environ["PATH"], "v": value}
        subprocess.run(["bash", "-c", script], env=environment, cwd=tmp_path, capture_output=True)
        with pytest.raises(Invalid, match="The parameter 'v'"):
            render(script, "shell", {"v": value}, ["v"], MOMENT)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("unknown", ["./load.sh", "coproc cat", "echo 'a"])
def test_the_refusal_names_the_first_line_that_is_not_known_to_be_safe(unknown):
    with pytest.raises(Invalid, match="line 2 of the script is not known"):
        run("shell", f'echo "$v"\n{unknown}\nmake', v="`date`")


def test_a_script_that_first_unsets_a_value_may_be_any_script():
    rest = 'echo | xargs echo "${v-gone}"'
    assert run("shell", f"#!/bin/bash\n# why\nunset u v\n{rest}", v="`date`") == "gone\n"
    for opening in [":", "unset v &", "unset v | :", "unset -f v", "unset v#", "unset v; : ${v}"]:
        with pytest.raises(Invalid, match="begin it with `unset v`"):
            run("shell", f"{opening}\n{rest}", v="`date`")


def test_a_substitution_cannot_come_in_two_halves():
    with pytest.raises(Invalid, match="'a' holds the shell's syntax"):
        run("shell", 'RANDOM="x[${a}${b}]"', a="$", b="(date)")


@pytest.mark.parametrize(
    "script",
    [
        'eval "echo ${v}"',
        "if true; then /bin/sh -ec 'echo ${v}'; fi",
        "bash <<'EOF'\necho ${v}\nEOF",
        "trap 'echo ${v}' EXIT",
        'eval "echo $v"',
        'bash -eo pipefail \\\n  -c "echo ${v:-x}"',
        'echo "echo ${v}" | sh 2>&1 # now',
        "printf 'echo %s' ${v} | tee /dev/null |\n  env sh -s",
        "cat <<EOF | bash\necho ${v}\nEOF",
        "cat <<'EOF' | bash\necho ${v}\nEOF",
        'bash<<<"echo $v"',
        '(echo "echo $v") | sh',
        'a=${v}; export b="echo $a"; eval "$b"',
        'for a in "$v"; do sh -c "echo $a"; done',
        'eval "echo $(echo ${v})"',
        'source <(echo "echo $v")',
        'echo x | xargs sh -c "echo $v"',
        """awk -v a=1 "BEGIN { print \\"$v\\" }" """,
    ],
)
def test_a_program_given_as_text_takes_plain_values_only(script):
    assert run("shell", script, v="eu-west/2027-01-05") == "eu-west/2027-01-05\n"
    with pytest.raises(Invalid, match="'v' is given to a command that reads its text as a program"):
        run("shell", script, v="it's; echo second")


@pytest.mark.parametrize(
    ("program", "data"),
    [
        ('psql "$db" -Atc "select $v"', 'psql -v a="$v" -f "$v" "$v"'),
        ('echo "select $v" | sudo -u x psql', 'echo "$v" | psql -c "copy t from stdin"'),
        ('mysql --execute="select $v"', 'mysql -p"$v" -e "select 1"'),
        ('sqlite3 -csv db "select $v"', 'sqlite3 "$v" "select 1"'),
        ('python3 - a <<EOF\nprint("$v")\nEOF', 'python3 - "$v" <<EOF\nprint(1)\nEOF'),
        ('ssh host ls "$v"', 'echo "$v" | ssh host cat'),
        ('awk "/$v/" f', 'awk -v a="$v" "/x/" "$v"'),
        ('n=$(echo "$v"); eval "echo $n"', 'n=$(echo "$v" | wc -c); eval "echo $n"'),
    ],
)
def test_only_the_words_that_a_command_runs_must_be_plain(program, data):
    render(data, "shell", {"v": "a; b"}, ["v"], MOMENT)
    with pytest.raises(Invalid, match="reads its text as a program"):
        render(program, "shell", {"v": "a; b"}, ["v"], MOMENT)


@pytest.mark.parametrize(
    "script",
    [
        'eval "${v}"',
        'echo "${v}" | sh',
        'bash -c "${v}"',
        "sh -c '${v} --now'",
        "printf '%s\\n' $v | python3",
        'a="$v"; eval $a',
        'sh <<< "$(echo $v)"',
        'psql -c "$v"',
    ],
)
def test_an_outside_value_is_never_the_command(script):
    assert len(outside_problems(script, "shell", ["v", "other"])) == 1
    with pytest.raises(Invalid, match="'v' comes from outside the definition"):
        run("shell", script, v="true")
