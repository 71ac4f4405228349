"""The package lies beside the server's, which ship it too, and in an sdist beside this file."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Package(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        top = here if (here / "PKG-INFO").exists() else here.parent
        build_data["force_include"][str(top / "flowledger")] = "flowledger"
        licence = "LICENSE" if self.target_name == "sdist" else "flowledger/LICENSE"
        build_data["force_include"][str(top / "LICENSE")] = licence
