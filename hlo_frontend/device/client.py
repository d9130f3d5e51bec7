"""The client, with its one device and that device's memories. They last as long as the process."""

from ctypes import Structure, addressof, c_int64

from conversion.ir import Error
from hlo_frontend.device import pjrt
from hlo_frontend.device.records import (
    ClientRecord,
    DeviceRecord,
    EventRecord,
    MemoryRecord,
    Owner,
    Span,
    Text,
    array_of,
    forever,
)
from hlo_frontend.device.settings import engine_name
from hlo_frontend.importers.jaxlib_bridge import stablehlo_version
from hlo_frontend.version import __version__

PLATFORM = "cpu"
"""As `cpu`, the device gets JAX's CPU rules, whose custom calls we lower, and CPU exports."""

PLATFORM_VERSION = f"hlo-frontend {__version__}"

DEFAULT_MEMORY = "device"

READY_EVENT = addressof(forever(EventRecord(is_ready=True)))
"""The only event, as all work is done before a call returns."""

_device = forever(DeviceRecord(is_addressable=True, attributes_owner=Owner.none()))
DEVICE = addressof(_device)


def _memory(number: int, kind: str) -> int:
    name, devices = Text.of(f"HloMemory(kind={kind})"), Span.of(pjrt.Handle, [DEVICE])
    return addressof(
        forever(MemoryRecord(id=number, kind=Text.of(kind), name=name, devices=devices))
    )


MEMORIES = {
    kind: _memory(number, kind)
    for number, kind in enumerate([DEFAULT_MEMORY, "pinned_host", "unpinned_host"])
}
"""The kinds that JAX's CPU has. All are the host's memory."""


def create(args: Structure) -> None:
    memories = Span.of(pjrt.Handle, list(MEMORIES.values()))
    _device.description, _device.name = DEVICE, Text.of("HloDevice(id=0)")
    _device.kind = Text.of(f"hlo ({engine_name()})")
    _device.memories, _device.default_memory = memories, MEMORIES[DEFAULT_MEMORY]
    client = ClientRecord(
        platform_name=Text.of(PLATFORM),
        platform_version=Text.of(PLATFORM_VERSION),
        devices=Span.of(pjrt.Handle, [DEVICE]),
        memories=memories,
    )
    args.client = addressof(forever(client))


def plugin_attributes(args: Structure) -> None:
    """Reports our StableHLO version. Else jaxlib writes an older one, without the newest ops."""
    name, version = b"stablehlo_current_version", stablehlo_version()
    attribute = pjrt.sized(
        pjrt.NamedValue,
        name=name,
        name_size=len(name),
        type=pjrt.INTEGER_LIST,
        value=array_of(c_int64, version),
        value_size=len(version),
    )
    args.attributes, args.num_attributes = addressof(forever(attribute)), 1


def look_up_device(args: Structure) -> None:
    if args.id != 0:
        raise Error(f"there is one hlo device, and none with the number {args.id}")
    args.device = DEVICE


def default_assignment(args: Structure) -> None:
    require_one_device(args.num_replicas * args.num_partitions)
    args.default_assignment[0] = 0


def require_one_device(count: int) -> None:
    if count != 1:
        raise Error(f"the program is for {count} devices, but there is one hlo device")
