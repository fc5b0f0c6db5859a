"""Writes results into docs/performance.md, between its two markers, and draws the chart beside it."""

from pathlib import Path

from benchmarks import report
from benchmarks.chart import chart
from benchmarks.results import Results

START, END = "<!-- figures: written by make bench -->", "<!-- end of figures -->"


def write(runs: list[Results], page: Path) -> None:
    """A later run's figure replaces an earlier run's figure for the same work."""
    figures = list({(f.database, f.row.name): f for run in runs for f in run.figures}.values())
    versions = {name: version for run in runs for name, version in run.versions.items()}
    lines = [
        *(f"- `{run.command}`, on {run.date}: {run.hardware}." for run in runs),
        "- " + ", ".join(f"{name} {version}" for name, version in versions.items()) + ".",
        *(f"- Failed, and so gave no figure: {step}." for run in runs for step in run.failures),
    ]
    image = page.with_suffix(".svg")
    parts = [
        "\n".join(lines),
        f"![Belfry's gain over the peer. The tables below hold the same figures.]({image.name})",
        report.tables(figures),
    ]
    before, rest = page.read_text().split(START)
    _, after = rest.split(END)
    page.write_text("\n\n".join([before + START, *parts, END + after]))
    image.write_text(chart(figures))
