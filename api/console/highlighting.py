"""Code as lines of HTML, coloured where its language is known."""

from markupsafe import Markup, escape

MOST_COLOURED = 20_000  # characters; lexing more would hold up the page

_LEXERS = {"shell": "bash", "python": "python", "pyspark": "python"}


def highlighted(code: str, task_type: str | None) -> list[Markup]:
    language = "sql" if "sql" in (task_type or "") else _LEXERS.get(task_type or "")
    if not language or len(code) > MOST_COLOURED or "\r" in code:  # Pygments ends a line at \r
        return [escape(line) for line in code.removesuffix("\n").split("\n")]
    from pygments import highlight  # only a few pages pay for importing it
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    html = highlight(code, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]
