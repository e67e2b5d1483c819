import pytest

from tests.cases import CASES, case_name, check_case


@pytest.mark.parametrize("case", CASES, ids=case_name)
@pytest.mark.parametrize("mode", ["eager", "optimised", "all_planned"])
def test_case(dslc, request, case, mode):
    if mode == "all_planned":
        request.getfixturevalue("plan_everything")
    check_case(dslc, case, *(["--eager"] if mode == "eager" else []))
