"""How a Python task names its packages: in a list, in a file, or in a script's PEP 723 header."""

import re
import tomllib
from collections.abc import Iterator

from domain.kernel.errors import Invalid

OPENING = "# /// script"
_OPENING = re.compile(rf"^\ufeff?{OPENING}[ \t\r]*$", re.M)
_COMMENTS = re.compile(r"(?:\n#(?:[ \t].*|\r)?$)*", re.M)
_LOCATION = re.compile(r"\.{0,2}/|[a-z+]+://|[^@\s]+\.(whl|tar\.gz|zip)$")
_EXPORTS = {
    "poetry.lock": "poetry export",
    "pdm.lock": "pdm export",
    "Pipfile.lock": "pipenv requirements",
    "Pipfile": "pipenv requirements",
}


def header_in(code: str) -> str | None:
    """The TOML between `# /// script` and `# ///`."""
    if OPENING not in code or not (opening := _OPENING.search(code)):
        return None
    comments = _COMMENTS.match(code, opening.end())
    lines = [line[2:].rstrip() for line in comments[0].split("\n")[1:]] if comments else []
    if "///" not in lines:
        raise Invalid("Its `# /// script` header has no end. Close it with a line `# ///`.")
    if _OPENING.search(code, opening.end()):
        raise Invalid("It has two `# /// script` headers. Keep one.")
    return "\n".join(lines[: lines.index("///")])


def header_problems(header: str) -> Iterator[str]:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        table = tomllib.loads(header)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        yield f"Its `# /// script` header is not TOML: {error}."
        return
    for key in sorted(table.keys() - {"dependencies", "requires-python", "tool"}):
        yield f"Its header has the key {key!r}. It takes `dependencies` and `requires-python`."
    listed, python = table.get("dependencies", []), table.get("requires-python", "")
    if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
        yield from filter(None, map(requirement_problem, listed))
    else:
        yield 'Its header\'s `dependencies` is a list of texts, such as ["pandas==2.2.3"].'
    try:
        SpecifierSet(python if isinstance(python, str) else "?")
    except InvalidSpecifier:
        yield f'Its header\'s `requires-python` is {python!r}, and not a range such as ">=3.11".'


def requirement_problem(text: str) -> str | None:
    from packaging.requirements import InvalidRequirement, Requirement

    if text.lstrip().startswith("-"):
        return f"{text!r} is an option. Put it in a requirements file, and name that file."
    if re.fullmatch(r"\S+\.(txt|in|lock|toml)", text) and "://" not in text:
        return f"{text} is a file. Name it without brackets: `requirements: {text}`."
    if text.isprintable() and _LOCATION.match(text):
        return None
    try:
        Requirement(text if text.isprintable() else "")
    except (InvalidRequirement, RecursionError):
        return f"{text!r} is not a requirement, such as pandas or pandas==2.2.3."
    return None


def file_problem(name: str) -> str | None:
    if command := _EXPORTS.get(name.rpartition("/")[2]):
        return f"{name} cannot be read. Make a requirements file of it, with `{command}`."
    if re.search(r"[<>=\n]", name):
        return f"One text names a file. Put packages in a list: `requirements: [{name.strip()}]`."
    return None
