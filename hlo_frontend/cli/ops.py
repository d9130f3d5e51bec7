"""Lists the supported ops and custom calls or, given a module, what it uses and what blocks it.

examples:
  hlo-frontend ops
  hlo-frontend ops model.mlir --target upstream
"""

import argparse

from hlo_frontend.cli.inputs import add_program_options, read_program, refuse_shapes
from hlo_frontend.coverage import obstacles, supported, usage
from hlo_frontend.pages import printable
from hlo_frontend.plugins import load_all_plugins


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser, optional=True)


def run(options: argparse.Namespace) -> int:
    if options.program is None:
        load_all_plugins(options.plugin)
        print(supported(), end="")
        return 0
    source = read_program(options)
    refuse_shapes(options, source)
    module = source.module
    for label, count in sorted(usage(module).items()):
        print(f"{count:7}  {printable(label)}")
    found = obstacles(module, options.target)
    places: dict[str, list[str]] = {}
    for message, location, _ in found:
        places.setdefault(message, []).append(str(location.position) if location else "")
    print(f"\n{'blocked by:' if found else 'nothing blocks it'}")
    for message, positions in places.items():
        print(printable(f"{len(positions):7}  {message}\n{'':9}{positions[0]}".rstrip()))
    return 1 if found else 0
