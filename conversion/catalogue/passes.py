"""Importing this registers every pass of the framework."""

from importlib import import_module
from pkgutil import walk_packages

from conversion import targets, transforms

for _name in (
    "conversion.rewrite.casts",
    "conversion.schedule",
    "conversion.codegen.passes",
    *(module.name for module in walk_packages(transforms.__path__, "conversion.transforms.")),
    *(module.name for module in walk_packages(targets.__path__, "conversion.targets.")),
):
    import_module(_name)
