import oracles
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


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-background-networking", "--disable-component-update"]
    with oracles.package("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=oracles.tool("chromium"), args=flags)


@pytest.fixture
def show(browser):
    """Opens a page from its text, and fails the test if a script of it raises."""
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", errors.append)
    yield lambda html: page.set_content(html) or page
    page.close()
    assert errors == []
