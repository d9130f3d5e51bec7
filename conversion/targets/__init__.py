"""Other compilers: the ops that each takes, and rules for the rest."""

from importlib import import_module

from conversion.ir import Error
from conversion.rewrite.passes import Step

TARGETS = "linalg-ext", "upstream", "iree"


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise Error(f"there is no target '{target}'; choose one of {', '.join(TARGETS)}")


def steps_to(target: str, *, donate: bool = False, allow_unregistered: bool = False) -> list[Step]:
    """The passes that take a module of linalg and `linalg_ext` to a target."""
    steps: list[Step] = []
    if target != "linalg-ext":
        import_module(f"{__name__}.{target}")  # on demand, for a quick start
        options = {"donate": True} if donate and target == "upstream" else {}
        steps += Step(f"legalize-to-{target}", options), Step("cse")
    if not allow_unregistered:
        steps.append(Step("quote-foreign-attributes", {"for_iree": target == "iree"}))
    return steps
