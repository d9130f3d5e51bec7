"""What a handle points to: a record, filled beforehand, with the answer to each of its getters."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar, TypeVar

from hlo_frontend.device.pjrt import Handle, Integers

T = TypeVar("T")


def forever(value: T) -> T:
    """Leaks the value, since jaxlib destroys its objects during and after Python's exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def array_of(element: Any, values: Sequence[Any]) -> Any:
    return (element * len(values))(*values)


class Record(Structure):
    """The fields that every record begins with."""

    _fields_: ClassVar[Sequence[tuple[str, Any]]] = (
        ("vtable", c_void_p),  # null, where later versions of PJRT look for a table of methods
        ("loans", c_int64),  # how often jaxlib has borrowed it
        ("is_deleted", c_bool),
    )


class Text(Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))

    @staticmethod
    def of(text: str | bytes) -> "Text":
        data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
        return Text(data, len(data))


class Span(Structure):
    _fields_ = (("data", POINTER(ctypes.c_byte)), ("count", c_size_t))

    @staticmethod
    def of(element: Any, values: Sequence[Any]) -> "Span":
        return Span(ctypes.cast(array_of(element, values), POINTER(ctypes.c_byte)), len(values))


class Owner(Structure):
    """The deleter that jaxlib calls on a getter's result.

    Our results are part of a record, so it is `free(NULL)`.
    """

    _fields_ = (("object", c_void_p), ("deleter", c_void_p))

    @staticmethod
    def none() -> "Owner":
        return Owner(None, ctypes.cast(ctypes.CDLL(None).free, c_void_p).value)


class MemoryKinds(Structure):
    _fields_ = (("count", c_size_t), ("kinds", POINTER(c_char_p)), ("sizes", POINTER(c_size_t)))

    @staticmethod
    def of(kinds: Sequence[str]) -> "MemoryKinds":
        texts, sizes = [kind.encode() for kind in kinds], list(map(len, kinds))
        return MemoryKinds(len(kinds), array_of(c_char_p, texts), array_of(c_size_t, sizes))


class ErrorRecord(Record):
    _fields_ = (("message", Text), ("code", c_int))


class EventRecord(Record):
    _fields_ = (("is_ready", c_bool),)


class ClientRecord(Record):
    _fields_ = (
        ("platform_name", Text),
        ("platform_version", Text),
        ("process_index", c_int),
        ("devices", Span),
        ("memories", Span),
    )


class DeviceRecord(Record):
    """A device, which also serves as its own `PJRT_DeviceDescription`."""

    _fields_ = (
        ("description", Handle),
        ("id", c_int),
        ("process_index", c_int),
        ("kind", Text),
        ("name", Text),
        ("is_addressable", c_bool),
        ("memories", Span),
        ("default_memory", Handle),
        ("attributes", c_void_p),
        ("num_attributes", c_size_t),
        ("attributes_owner", Owner),
    )


class MemoryRecord(Record):
    _fields_ = (("id", c_int), ("kind", Text), ("name", Text), ("devices", Span))


class ExecutableRecord(Record):
    """Both a `PJRT_LoadedExecutable` and the `PJRT_Executable` that it gives."""

    _fields_ = (
        ("executable", Handle),
        ("name", Text),
        ("code_bytes", c_int64),  # 0, as engines do not tell; jaxlib aborts without an answer
        ("num_replicas", c_size_t),
        ("num_partitions", c_size_t),
        ("devices", Span),
        ("logical_ids", Span),
        ("assignment", Text),
        ("assignment_owner", Owner),
        ("num_outputs", c_size_t),
        ("output_types", Span),
        ("output_dims", Integers),
        ("output_ranks", POINTER(c_size_t)),
        ("output_memories", MemoryKinds),
        ("parameter_memories", MemoryKinds),
    )


class BufferRecord(Record):
    _fields_ = (
        ("data", c_void_p),
        ("element_type", c_int),
        ("dims", Span),
        ("dynamic_dims", Span),
        ("bytes", c_size_t),
        ("device", Handle),
        ("memory", Handle),
        ("ready_event", Handle),
        ("is_on_cpu", c_bool),
    )


GETTERS: dict[type[Record], dict[str, str]] = {
    ErrorRecord: {"Error_Message": "message", "Error_GetCode": "code"},
    EventRecord: {"Event_IsReady": "is_ready"},
    ClientRecord: {
        "Client_PlatformName": "platform_name",
        "Client_PlatformVersion": "platform_version",
        "Client_ProcessIndex": "process_index",
        "Client_Devices": "devices",
        "Client_AddressableDevices": "devices",
        "Client_AddressableMemories": "memories",
    },
    DeviceRecord: {
        "DeviceDescription_Id": "id",
        "DeviceDescription_ProcessIndex": "process_index",
        "DeviceDescription_Attributes": "num_attributes attributes",
        "DeviceDescription_Kind": "kind",
        "DeviceDescription_DebugString": "name",
        "DeviceDescription_ToString": "name",
        "Device_GetDescription": "description",
        "Device_IsAddressable": "is_addressable",
        "Device_LocalHardwareId": "id",
        "Device_AddressableMemories": "memories",
        "Device_DefaultMemory": "default_memory",
        "Device_GetAttributes": "attributes num_attributes attributes_owner",
    },
    MemoryRecord: {
        "Memory_Id": "id",
        "Memory_Kind": "kind",
        "Memory_Kind_Id": "id",
        "Memory_DebugString": "name",
        "Memory_ToString": "name",
        "Memory_AddressableByDevices": "devices",
    },
    ExecutableRecord: {
        "LoadedExecutable_GetExecutable": "executable",
        "LoadedExecutable_AddressableDevices": "devices",
        "LoadedExecutable_AddressableDeviceLogicalIds": "logical_ids",
        "LoadedExecutable_GetDeviceAssignment": "assignment assignment_owner",
        "LoadedExecutable_IsDeleted": "is_deleted",
        "Executable_Name": "name",
        "Executable_SizeOfGeneratedCodeInBytes": "code_bytes",
        "Executable_NumReplicas": "num_replicas",
        "Executable_NumPartitions": "num_partitions",
        "Executable_NumOutputs": "num_outputs",
        "Executable_OutputElementTypes": "output_types",
        "Executable_OutputDimensions": "num_outputs output_dims output_ranks",
        "Executable_OutputMemoryKinds": "output_memories",
        "Executable_ParameterMemoryKinds": "parameter_memories",
    },
    BufferRecord: {
        "Buffer_ElementType": "element_type",
        "Buffer_Dimensions": "dims",
        "Buffer_UnpaddedDimensions": "dims",
        "Buffer_DynamicDimensionIndices": "dynamic_dims",
        "Buffer_OnDeviceSizeInBytes": "bytes",
        "Buffer_Device": "device",
        "Buffer_Memory": "memory",
        "Buffer_IsDeleted": "is_deleted",
        "Buffer_IsOnCpu": "is_on_cpu",
        "Buffer_ReadyEvent": "ready_event",
        "Buffer_UnsafePointer": "data",
        "Buffer_OpaqueDeviceMemoryDataPointer": "data",
    },
}
"""The arguments of a getter are a handle and then these fields of its record, in this order."""
