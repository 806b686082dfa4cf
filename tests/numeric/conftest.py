import pytest

from bpproof.numeric import written_out


@pytest.fixture(params=["arrays", "written out"])
def both_ways(request, monkeypatch):
    """Small cases are written out in floats, so the array code has to be asked for."""
    if request.param == "arrays":
        monkeypatch.setattr(written_out, "MOST_OPERATIONS", -2)
