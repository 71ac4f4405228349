"""Date expressions as people mistype them, or bring them from other products."""

import re

_LOOSE_FIELD = r"(?>yyyy|yy|mm|dd|hh24|hh|mi|ss)"
_LOOSE_STEP = r"(?:[+-] *\d+ *[a-z]*+|(?:start|end) *: *[a-z]*+)"
_DATE_LIKE = re.compile(
    rf"(?i: *(?:{_LOOSE_FIELD}[\W\d_]*+)*?yyyy.*"
    rf"| *{_LOOSE_FIELD}(?>{_LOOSE_FIELD}|{_LOOSE_STEP}|t(?=hh)|[\W\d_])*+)"
    rf"| *timestamp(?i:{_LOOSE_STEP}| )*+"
)
_RESPELLINGS = (
    ("(?i)yyyy", "yyyy"),
    ("YY", "yy"),
    ("DD", "dd"),
    ("(?i)hh(24)?", "HH"),
    ("SS", "ss"),
    (r"(?i)(?<=\d) *(days?|d)\b", "d"),
    (r"(?i)(?<=\d) *(weeks?|w)\b", "w"),
    (r"(?i)(?<=\d) *(months?|mon?)\b", "M"),
    (r"(?i)(?<=\d) *(years?|y)\b", "y"),
    (r"(?i)(?<=\d) *(hours?|hr)\b", "H"),
    (r"(?i)(?<=\d) *(minutes?|min)\b", "m"),
    ("(?i)mi", "mm"),
    (r"(start|end):(m|month)\b", r"\1:M"),
    (r"(start|end):(W|week)\b", r"\1:w"),
    (r"(start|end):(Q|quarter)\b", r"\1:q"),
    (r"(start|end):(Y|year)\b", r"\1:y"),
    (r"(?i)((?:dd|timestamp) *[+-] *\d+)$", r"\1d"),
    (r"(HH *[+-] *\d+)$", r"\1H"),
    (r"(?i)(yymm *[+-] *\d+)$", r"\1M"),
    (r"(yy *[+-] *\d+)$", r"\1y"),
)


def looks_like_date(text: str) -> bool:
    """Whether its author probably meant a date expression, rightly spelled or not."""
    return _DATE_LIKE.fullmatch(text) is not None or ("yyyy" in text and "MM" in text)


def respelled(text: str) -> str:
    """The likeliest right spelling, which may still be wrong."""
    for pattern, right in _RESPELLINGS:
        text = re.sub(pattern, right, text)
    # Before the hour it is the month, and straight after it the minute.
    day, hour, time = text.partition("HH")
    return day.replace("mm", "MM") + hour + re.sub("^(.?)MM", r"\1mm", time)
