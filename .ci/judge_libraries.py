"""The shared judge, with engines that save a library and run it on an emulated processor."""

import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = str(ROOT / "tests"), str(ROOT.parent / "shared" / "tools")

import emulation  # noqa: E402
import judge  # noqa: E402

import hlo_frontend as hf  # noqa: E402


def run(processor, text, inputs, expected):
    try:
        return emulation.emulate(hf.lower(hf.parse(text)), inputs, processor)
    except hf.Error as error:
        raise judge.Refused(str(error)) from None


judge.ENGINES |= {"aarch64": partial(run, emulation.ARM), "avx2": partial(run, emulation.AVX2)}

if __name__ == "__main__":
    sys.exit(judge.main())
