import jax
import pytest
from edge_cases import CASES

from hlo_frontend.testing import assert_matches_jax


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_jax(name, engine):
    with jax.enable_x64(name.endswith("_x64")):
        function, args = CASES[name]()
        assert_matches_jax(function, *args, engine=engine)


@pytest.mark.usefixtures("every_kernel_optimised")
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_jax_when_optimised(name):
    test_agrees_with_jax(name, "native")
