import pytest

from conversion.codegen import outlining

ENGINES = ["numpy", "native"]


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def every_kernel_optimised(monkeypatch):
    """LLVM exploits undefined behaviour only where it optimises, and small kernels skip that."""
    monkeypatch.setattr(outlining, "_SMALLEST_HOT_ARRAY", 0)
