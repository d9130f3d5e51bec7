"""How the device is chosen and set up, and how its process ends."""

import pytest
from on_device import install, run_python

import hlo_frontend as hf

ENGINES = """
import hlo_frontend as hf

@hf.extend.engine("acme", target="linalg-ext")
def compile(text):
    if "math.cos" in text:
        raise NotImplementedError("acme has no cosine")
    program = hf.lower(hf.parse(text)).compile("numpy")
    return lambda *arrays: [x + 100 for x in program(*arrays)]
"""
ON_ACME = """
import jax, jax.numpy as jnp
print(jnp.negative(1), jax.devices()[0].device_kind)
try:
    jnp.cos(1.0)
except jax.errors.JaxRuntimeError as error:
    print(error)
"""


def output(folder, script, **variables):
    done = run_python(folder, "-c", script, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_unless_it_is_chosen_it_imports_nothing(tmp_path):
    script = """import sys, jax
print(jax.devices("cpu")[0].device_kind)
print(*(x for x in sys.modules if x.startswith(("hlo_frontend", "conversion", "jax.extend"))))"""
    done = run_python(tmp_path, "-c", script, JAX_PLATFORMS="")
    assert done.stdout.split() == ["cpu", "hlo_frontend_device"]


@pytest.mark.parametrize(
    "source",
    [
        "variable",
        pytest.param("import", marks=pytest.mark.slow),
        pytest.param("entry point", marks=pytest.mark.slow),
    ],
)
def test_a_users_engine_runs_each_module_and_each_is_saved(source, tmp_path):
    (tmp_path / "acme.py").write_text(ENGINES)
    if source == "entry point":
        install(tmp_path, "hlo_frontend.plugins", "acme", "acme")
    printed = output(
        tmp_path,
        "import acme" * (source == "import") + ON_ACME,
        HLO_FRONTEND_ENGINE="acme",
        HLO_FRONTEND_PLUGINS="acme.py" * (source == "variable"),
        HLO_FRONTEND_SAVE="saved/modules",
    )
    assert printed.startswith("99 hlo (acme)\n")
    assert "the acme engine cannot compile the program" in printed and "no cosine" in printed
    cosine, negative = sorted(tmp_path.glob("saved/modules/*"))
    assert cosine.name.startswith("jit_cos-") and "stablehlo.cosine" in cosine.read_text()
    assert hf.lower(negative).compile("numpy")(5) == (-5,)


@pytest.mark.slow
def test_an_unknown_engine_is_an_error(tmp_path):
    done = run_python(tmp_path, "-c", ON_ACME, HLO_FRONTEND_ENGINE="acme")
    assert done.returncode == 1 and "there is no engine 'acme'" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("platforms", "kinds"), [("hlo,cpu", "hlo cpu"), ("cpu,hlo", "cpu cpu")])
def test_beside_the_cpu_it_leaves_that_to_xla(platforms, kinds, tmp_path):
    script = f"""import jax, jax.extend
jax.config.update("jax_platforms", "{platforms}")
jax.config.update("jax_compilation_cache_dir", "cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for _ in range(2):
    jax.extend.backend.clear_backends()
    assert jax.device_put(1, jax.devices("hlo")[0]) + 1 == 2
print(jax.numpy.ones(2).device.device_kind[:3], jax.devices("cpu")[0].device_kind)"""
    assert output(tmp_path, script, JAX_PLATFORMS="").strip() == kinds


def test_with_a_jax_that_has_changed_it_says_so(tmp_path):
    script = """import jax._src.compiler
jax._src.compiler.backend_compile_and_load = lambda client, program: None
jax.devices()"""
    done = run_python(tmp_path, "-c", script)
    assert done.returncode == 1
    assert "the hlo device cannot start with jax" in done.stderr


def test_it_exits_with_live_arrays(tmp_path):
    script = """import atexit, ctypes, jax, numpy as np
negative = jax.jit(lambda x: -x)
x = negative(np.ones(3))
cycle = [x, np.asarray(x), np.from_dlpack(negative(x)), jax.numpy.from_dlpack(np.ones(9, "f"))]
cycle.append(cycle)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(negative(x)))
atexit.register(lambda: print(negative(x)))"""
    assert output(tmp_path, script) == "[1. 1. 1.]\n"
