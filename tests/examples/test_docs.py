"""What the pages point to exists: files, headings, verbs and options."""

import re
from pathlib import Path

import click
import pytest

from api.cli.main import flowledger

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"


@every_page
def test_commands_have_real_verbs_and_options(page):
    for line in re.findall(
        r"(?:^ *|`|\| |uv run )flowledger ([a-z][^`|#\n]*)", page.read_text(), re.M
    ):
        command, words = flowledger, line.split()
        while words and isinstance(command, click.Group) and re.match("[a-z]", words[0]):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if re.match("--[a-z]", word)} <= known | {"--help"}, line
