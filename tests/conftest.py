import pytest

ENGINES = ["numpy", "native"]


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param
