"""Writing a definition as YAML that reads back the same, here and in any other parser."""

import math
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """The C emitter would escape every character past the basic plane."""


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # YAML 1.1 takes these three for line ends, and only an escape keeps them as they are.
    is_fragile = any(character in text for character in "\x85\u2028\u2029")
    style = '"' if is_fragile else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def as_yaml(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=math.inf)
