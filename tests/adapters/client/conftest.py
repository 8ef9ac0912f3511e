import pytest


@pytest.fixture(params=["direct", "http"])
def way(request):
    """Every test here that has a ledger passes both ways."""
    return request.param
