"""Runs ruff on all code and mypy on the source."""

import subprocess
import sys

CHECKS = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]

if __name__ == "__main__":
    sys.exit(max(abs(subprocess.call([sys.executable, "-m", *check])) for check in CHECKS))
