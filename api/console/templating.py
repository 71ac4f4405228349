"""The templates' environment, and the filters that put values into words."""

import json
from datetime import datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from jinja2 import ChainableUndefined, Environment, PackageLoader, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from api.console import assets
from api.console.charts import gantt
from api.console.highlighting import highlighted
from api.console.layout import laid_out


class _Templates(Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """In an answer of the API, `page.items` is a field and never the method of dict."""
        if isinstance(obj, dict):
            return obj[attribute] if attribute in obj else self.undefined(name=attribute)
        return super().getattr(obj, attribute)


def instant(time: str | datetime) -> datetime:
    return datetime.fromisoformat(time) if isinstance(time, str) else time


@pass_context
def local(context: Context, time: str | datetime, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return instant(time).astimezone(ZoneInfo(context["project"]["timezone"])).strftime(pattern)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@pass_context
def took(context: Context, start: str | None, end: str | None) -> str:
    if not start:
        return ""
    return duration((instant(end or context["now"]) - instant(start)).total_seconds())


def plain(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def with_code(text: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in parts)


def schedule_in_words(schedule: dict[str, Any] | None) -> str:
    if not schedule:
        return ""
    every = f"every {schedule.get('every', '')} {schedule.get('cycle')}".replace("  ", " ")
    parts = [
        schedule.get("cron") or ("once" if schedule.get("cycle") == "once" else every),
        "on " + ", ".join(map(str, schedule["days"])) if "days" in schedule else "",
        f"at {schedule['at']}" if "at" in schedule else "",
        schedule.get("timezone", ""),
    ]
    parts[0] += "s" * (schedule.get("every", 1) > 1)
    return " ".join(filter(None, parts))


@pass_context
def here(context: Context, **changes: Any) -> str:
    """This page's address with other arguments, from the start of its list."""
    args = context["args"] | {"cursor": None} | changes
    return f"{context['path']}?{urlencode({k: v for k, v in args.items() if v})}".rstrip("?")


TEMPLATES = _Templates(
    loader=PackageLoader("api.console"),
    autoescape=True,
    undefined=ChainableUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(
    static=assets.address(), here=here, took=took, laid_out=laid_out, gantt=gantt
)
TEMPLATES.filters.update(
    local=local,
    duration=duration,
    plain=plain,
    with_code=with_code,
    highlighted=highlighted,
    schedule=schedule_in_words,
    indented=lambda value: json.dumps(value, ensure_ascii=False, indent=2),
    words=lambda name: str(name).removeprefix("flowledger.").replace("_", " "),
)
