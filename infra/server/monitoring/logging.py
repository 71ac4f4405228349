"""The server's own log, on standard error: lines for people, or one JSON object a line."""

import logging
import re
from datetime import UTC, datetime

import orjson

from infra.server.settings import Settings

OUR_PACKAGES = ("api", "commands", "domain", "infra", "projections")

# Our own messages hold none of these, but a library's or an exception's might.
_CREDENTIALS = re.compile(
    r"""(token_[0-9a-f]{20}\.)\w+
      | (bearer\ )[\w.~+/=-]+
      | (://)[^\s/]+(?=@)
      | ((?:password|secret|token|key)=)(?:'[^']*'|[^\s&]+)
      | (input_value=).*(?=,\ input_type=)""",
    re.IGNORECASE | re.VERBOSE,
)
_OF_EVERY_RECORD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def start_logging(settings: Settings) -> None:
    """Libraries are heard from warnings up: below that they print URLs and payloads."""
    handler = logging.StreamHandler()
    lines = _Lines("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_Json() if settings.log_format == "json" else lines)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # a webhook's path is its secret
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(settings.log_level.upper())


def _masked(text: str) -> str:
    return _CREDENTIALS.sub(lambda found: f"{found[found.lastindex or 0]}***", text)


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _masked(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        extra = {key: value for key, value in vars(record).items() if key not in _OF_EVERY_RECORD}
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **extra,
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return orjson.dumps({key: _plain(value) for key, value in fields.items()}).decode()


def _plain(value: object) -> object:
    if isinstance(value, int | float | None):
        return value
    return _masked(str(value)).encode(errors="replace").decode()
