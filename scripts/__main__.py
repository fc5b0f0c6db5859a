"""Installs what a command needs into a virtual environment, then runs it there. Needs only Python."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / (os.environ.get("BELFRY_VENV") or ".venv")
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# The module of each command, and the extras that it needs.
COMMANDS = {
    "run": ("scripts.run", ["site"]),
    "test": ("scripts.test", ["site", "dev"]),
    "lint": ("scripts.lint", ["site", "dev"]),
    "bench": ("benchmarks", ["site", "dev"]),
    "chaos": ("chaos", ["site", "dev"]),
    "messages": ("scripts.messages", ["site"]),
}


def install(extras: list[str]) -> None:
    """Does nothing while the dependencies are unchanged since the last time."""
    sources = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    digest = hashlib.sha256(sources).hexdigest()
    stamps = [VENV / f"installed-{extra}" for extra in extras]
    if PYTHON.exists() and all(stamp.exists() and stamp.read_text() == digest for stamp in stamps):
        return
    print(f"Installing dependencies into {VENV} ...", flush=True)
    if not PYTHON.exists() or not any(VENV.glob("installed-*")):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "-c", "constraints.txt", "-e", f".[{','.join(extras)}]"], check=True)
    for stamp in stamps:
        stamp.write_text(digest)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Belfry needs Python 3.11 or newer. Name one like this: make run PYTHON=python3.12")
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(f"Usage: python -m scripts {{{','.join(COMMANDS)}}} [arguments]")
    module, extras = COMMANDS[sys.argv[1]]
    os.chdir(ROOT)
    try:
        install(extras)
    except subprocess.CalledProcessError:
        sys.exit("The installation failed, for the reason above.")
    command = [str(PYTHON), "-m", module, *sys.argv[2:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)  # The command takes this process's place, and so gets its signals.


if __name__ == "__main__":
    main()
