"""The short form of `make chaos`, and proof that its checker can fail."""

import sys

import pytest

from chaos.__main__ import BREAKS
from chaos.host import breaks
from tests.support.processes import output_of


@pytest.mark.slow
@pytest.mark.postgres
@pytest.mark.redis
@pytest.mark.timeout(600)
@pytest.mark.last  # Beside its two dozen processes, other tests would run many times slower.
def test_promises_hold_under_every_fault():
    # The patience is that of a machine that also runs other tests. The full run keeps to 10 seconds.
    output = output_of([sys.executable, "-m", "chaos", "--short", "--parallel", "2", "--patience", "60"])
    assert "2 of 2 passed" in output
    for fault in ("kill web after commit", "refuse recipient", "skew clocks"):
        assert f"2 {fault}" in output


def test_every_break_has_a_violation_that_it_must_cause():
    assert BREAKS.keys() == breaks.BREAKS.keys()
