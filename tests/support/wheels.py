"""A package index in a folder, with wheels that are made on the spot."""

import io
import tarfile
import zipfile
from hashlib import sha256
from pathlib import Path
from textwrap import dedent


class Wheels:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def add(self, name, version, requires=(), code=""):
        """Its module has `VERSION`, and its program prints that. Returns the wheel's hash."""
        info, wheel = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        files = {
            f"{name}.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n{code}",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(self.folder / wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        return sha256((self.folder / wheel).read_bytes()).hexdigest()

    def add_source(self, name, build_script):
        """A source distribution of version 1.0, whose build runs this first."""
        self.add(name, "1.0")
        wheel = self.folder / f"{name}-1.0-py3-none-any.whl"
        backend = f"""
            def build_wheel(folder, *_, **__):
                __import__("shutil").copy({wheel.name!r}, folder)
                return {wheel.name!r}
        """
        system = 'requires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
        files = {
            "pyproject.toml": f"[build-system]\n{system}\n".encode(),
            "backend.py": (dedent(build_script) + dedent(backend)).encode(),
            wheel.name: wheel.read_bytes(),
        }
        wheel.unlink()
        with tarfile.open(self.folder / f"{name}-1.0.tar.gz", "w:gz") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(f"{name}-1.0/{path}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    @property
    def variables(self):
        return {"UV_FIND_LINKS": str(self.folder), "UV_NO_INDEX": "1"}
