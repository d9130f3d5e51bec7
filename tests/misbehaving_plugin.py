"""A plug-in whose ops make a batch's worker crash, hang, swell, wait or give wrong results."""

import os
import signal
import sys
import time
from pathlib import Path

from conversion.ir.unregistered import UnregisteredOp
from conversion.rewrite.rules import require
from hlo_frontend.dialect.elementwise import Atan2
from hlo_frontend.lowering.base import lowerings


def misbehave(op, new, b):
    require(op.name.startswith("acme."), "it is not ours")
    match op.name.removeprefix("acme."):
        case "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "hang":
            time.sleep(600)
        case "hog":
            held = b"x" * (200 << 20)
            time.sleep(600)
            del held
        case "bug":
            return 1 / 0
        case "wait":
            Path(f"{os.environ['GATE']}.{os.getpid()}").touch()
            while not Path(os.environ["GATE"]).exists():
                time.sleep(0.01)
    return new.operands[0]


if "pytest" not in sys.modules:  # the process of the tests loads this too, and must stay sound
    lowerings.rule(UnregisteredOp)(misbehave)
    lowerings.rule(Atan2, benefit=9)(lambda op, new, b: new.operands[0])
