import pytest

ENGINES = ["numpy"]


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param
