"""Asking for a secret, or a URL that may hold one."""

import sys

import click


def hidden_value(prompt: str) -> str:
    """Never an argument, which the shell's history and the process list would show."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return text.removesuffix("\n").removesuffix("\r")
