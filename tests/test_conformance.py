import pytest

from tests.cases import CASES, case_name, check_case


@pytest.mark.parametrize("case", CASES, ids=case_name)
@pytest.mark.parametrize("mode", ["eager", "optimised", "all_recorded"])
def test_case(dslc, monkeypatch, case, mode):
    if mode == "all_recorded":
        # Most cases are so small that their ops would run at once, and never meet the planner.
        monkeypatch.setattr("dslc.runtime.session.SMALL_CELLS", 0)
    check_case(dslc, case, *(["--eager"] if mode == "eager" else []))
