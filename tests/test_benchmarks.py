import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import document
from benchmarks.figures import Figure, Row
from benchmarks.results import Results
from tests.support.processes import ROOT


@pytest.mark.parametrize(
    ("target", "ours", "baseline", "met"),
    [
        ({"gain": 2}, [1, 1, 9], [2], True),
        ({"gain": 2}, [1.1], [2], False),
        ({"gain": 2}, [1], [], False),
        ({"cost": 2}, [4], [2], True),
        ({"cost": 2}, [4.1], [2], False),
        ({"limit": 1}, [1], [], True),
        ({"limit": 1}, [1.1], [], False),
        ({}, [1], [2], None),
    ],
)
def test_medians_decide_whether_a_target_is_met(target, ours, baseline, met):
    assert Figure("sqlite", Row("Work", **target), ours, baseline).met is met


def test_writing_the_docs_replaces_the_figures_and_nothing_else(tmp_path):
    page = shutil.copy(ROOT / "docs/performance.md", tmp_path / "performance.md")
    method = page.read_text().split(document.END)[1]
    row, runs = Row("Fan-out <large>", gain=8), [Results.begin("first"), Results.begin("second")]
    for run, seconds in zip(runs, (1, 3), strict=True):
        run.add("sqlite", row.ours(seconds))
        run.add("sqlite", row.baseline(12))

    document.write(runs[:1], page)
    document.write(runs, page)

    figures, rest = page.read_text().split(document.END)
    assert (figures.count("gains 4×"), figures.count("gains 12×"), rest) == (1, 0, method)
    assert "4×" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()


@pytest.mark.postgres
@pytest.mark.redis
def test_a_scenario_runs_on_seeded_data(tmp_path):
    output = tmp_path / "results.json"
    options = ["--smoke", "--database", "postgres", "--only", "retract", "--output", output]
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, check=True)

    [figure] = Results.load(output).figures
    assert (len(figure.ours), len(figure.baseline)) == (1, 1)
