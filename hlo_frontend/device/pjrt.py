"""PJRT's C interface, as `xla/pjrt/c/pjrt_c_api.h` of openxla/xla lays it out.

A structure of arguments ends with the last field that we use. Those of getters are in `records`.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from typing import Any

VERSION = 0, 104

FUNCTIONS = """
    Error_Destroy Error_Message Error_GetCode Plugin_Initialize Plugin_Attributes
    Event_Destroy Event_IsReady Event_Error Event_Await Event_OnReady
    Client_Create Client_Destroy Client_PlatformName Client_ProcessIndex Client_PlatformVersion
    Client_Devices Client_AddressableDevices Client_LookupDevice Client_LookupAddressableDevice
    Client_AddressableMemories Client_Compile Client_DefaultDeviceAssignment
    Client_BufferFromHostBuffer
    DeviceDescription_Id DeviceDescription_ProcessIndex DeviceDescription_Attributes
    DeviceDescription_Kind DeviceDescription_DebugString DeviceDescription_ToString
    Device_GetDescription Device_IsAddressable Device_LocalHardwareId Device_AddressableMemories
    Device_DefaultMemory Device_MemoryStats
    Memory_Id Memory_Kind Memory_DebugString Memory_ToString Memory_AddressableByDevices
    Executable_Destroy Executable_Name Executable_NumReplicas Executable_NumPartitions
    Executable_NumOutputs Executable_SizeOfGeneratedCodeInBytes Executable_GetCostAnalysis
    Executable_OutputMemoryKinds Executable_OptimizedProgram Executable_Serialize
    LoadedExecutable_Destroy LoadedExecutable_GetExecutable LoadedExecutable_AddressableDevices
    LoadedExecutable_Delete LoadedExecutable_IsDeleted LoadedExecutable_Execute
    Executable_DeserializeAndLoad LoadedExecutable_Fingerprint
    Buffer_Destroy Buffer_ElementType Buffer_Dimensions Buffer_UnpaddedDimensions
    Buffer_DynamicDimensionIndices Buffer_GetMemoryLayout Buffer_OnDeviceSizeInBytes Buffer_Device
    Buffer_Memory Buffer_Delete Buffer_IsDeleted Buffer_CopyToDevice Buffer_ToHostBuffer
    Buffer_IsOnCpu Buffer_ReadyEvent Buffer_UnsafePointer Buffer_IncreaseExternalReferenceCount
    Buffer_DecreaseExternalReferenceCount Buffer_OpaqueDeviceMemoryDataPointer
    CopyToDeviceStream_Destroy CopyToDeviceStream_AddChunk CopyToDeviceStream_TotalBytes
    CopyToDeviceStream_GranuleSize CopyToDeviceStream_CurrentBytes
    TopologyDescription_Create TopologyDescription_Destroy TopologyDescription_PlatformName
    TopologyDescription_PlatformVersion TopologyDescription_GetDeviceDescriptions
    TopologyDescription_Serialize TopologyDescription_Attributes
    Compile Executable_OutputElementTypes Executable_OutputDimensions Buffer_CopyToMemory
    Client_CreateViewOfDeviceBuffer Executable_Fingerprint Client_TopologyDescription
    Executable_GetCompiledMemoryStats Memory_Kind_Id ExecuteContext_Create ExecuteContext_Destroy
    Buffer_CopyRawToHost AsyncHostToDeviceTransferManager_Destroy
    AsyncHostToDeviceTransferManager_TransferData Client_CreateBuffersForAsyncHostToDevice
    AsyncHostToDeviceTransferManager_RetrieveBuffer AsyncHostToDeviceTransferManager_Device
    AsyncHostToDeviceTransferManager_BufferCount AsyncHostToDeviceTransferManager_BufferSize
    AsyncHostToDeviceTransferManager_SetBufferError AsyncHostToDeviceTransferManager_AddMetadata
    Client_DmaMap Client_DmaUnmap Client_CreateUninitializedBuffer Client_UpdateGlobalProcessInfo
    TopologyDescription_Deserialize Client_CreateAliasBuffer Client_FulfillAliasBuffer
    LoadedExecutable_GetDeviceAssignment Client_CreateErrorBuffer
    AsyncHostToDeviceTransferManager_TransferLiteral Buffer_CopyRawToHostFuture
    Device_PoisonExecution Device_CreateAsyncTrackingEvent AsyncTrackingEvent_Destroy
    Executable_GetCompileOptions Buffer_DonateWithControlDependency Event_Create Event_Set
    Device_GetAttributes Client_Load LoadedExecutable_AddressableDeviceLogicalIds Buffer_Bitcast
    Error_ForEachPayload TopologyDescription_Fingerprint Executable_ParameterMemoryKinds
""".split()  # noqa: SIM905 (a list would take a line for each)
"""In the order of the table. Each takes a pointer to its arguments, and gives an error or null."""

ELEMENT_TYPES = """
    invalid bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 bfloat16
    complex64 complex128 float8_e5m2 float8_e4m3fn float8_e4m3b11fnuz float8_e5m2fnuz
    float8_e4m3fnuz int4 uint4 token int2 uint2 float8_e4m3 float8_e3m4 float8_e8m0fnu
    float4_e2m1fn int1 uint1 float6_e2m3fn float6_e3m2fn
""".split()  # noqa: SIM905
"""`PJRT_Buffer_Type`, by the names of NumPy's dtypes."""


class ErrorCode(IntEnum):
    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8
    UNIMPLEMENTED = 12
    INTERNAL = 13


INTEGER_LIST = 2  # a type of `NamedValue`
TILED_LAYOUT = 0  # a type of `Layout`

Handle = c_void_p
Integers = POINTER(c_int64)


def structure(**fields: Any) -> type[Structure]:
    """Declares a PJRT structure. Each begins with its size and a list of extensions."""
    fields = {"struct_size": c_size_t, "extension_start": c_void_p} | fields
    return type("Structure", (Structure,), {"_fields_": list(fields.items())})


def sized(kind: type[Structure], **values: Any) -> Structure:
    return kind(struct_size=ctypes.sizeof(kind), **values)


ApiVersion = structure(major_version=c_int, minor_version=c_int)
Api = structure(version=ApiVersion, **dict.fromkeys(FUNCTIONS, c_void_p))


NamedValue = structure(
    name=c_char_p, name_size=c_size_t, type=c_int, value=Integers, value_size=c_size_t
)
TiledLayout = structure(
    minor_to_major=Integers,
    minor_to_major_size=c_size_t,
    tile_dims=c_void_p,
    tile_dim_sizes=c_void_p,
    num_tiles=c_size_t,
)
Layout = structure(tiled=TiledLayout, type=c_int)  # `tiled` is the larger member of a union
Program = structure(code=c_void_p, code_size=c_size_t, format=c_void_p, format_size=c_size_t)
ExecuteOptions = structure(
    send_callbacks=c_void_p,
    recv_callbacks=c_void_p,
    num_send_ops=c_size_t,
    num_recv_ops=c_size_t,
    launch_id=c_int,
    non_donatable_input_indices=Integers,
    num_non_donatable_input_indices=c_size_t,
)

HandleArgs = structure(handle=Handle)
OnReadyArgs = structure(event=Handle, callback=c_void_p, user_arg=c_void_p)
PluginAttributesArgs = structure(attributes=c_void_p, num_attributes=c_size_t)
ClientCreateArgs = structure(
    create_options=c_void_p,
    num_options=c_size_t,
    kv_get_callback=c_void_p,
    kv_get_user_arg=c_void_p,
    kv_put_callback=c_void_p,
    kv_put_user_arg=c_void_p,
    client=Handle,
)
LookupDeviceArgs = structure(client=Handle, id=c_int, device=Handle)
AssignmentArgs = structure(
    client=Handle,
    num_replicas=c_int,
    num_partitions=c_int,
    default_assignment_size=c_size_t,
    default_assignment=POINTER(c_int),
)
CompileArgs = structure(
    client=Handle,
    program=POINTER(Program),
    compile_options=c_void_p,
    compile_options_size=c_size_t,
    executable=Handle,
)
ExecuteArgs = structure(
    executable=Handle,
    options=POINTER(ExecuteOptions),
    argument_lists=POINTER(POINTER(Handle)),
    num_devices=c_size_t,
    num_args=c_size_t,
    output_lists=POINTER(POINTER(Handle)),
    device_complete_events=POINTER(Handle),
)
BufferFromHostArgs = structure(
    client=Handle,
    data=c_void_p,
    type=c_int,
    dims=Integers,
    num_dims=c_size_t,
    byte_strides=Integers,
    num_byte_strides=c_size_t,
    host_buffer_semantics=c_int,
    device=Handle,
    memory=Handle,
    device_layout=POINTER(Layout),
    done_with_host_buffer=Handle,
    buffer=Handle,
)
OnDelete = CFUNCTYPE(None, c_void_p, c_void_p)
CreateViewArgs = structure(
    client=Handle,
    device_buffer_ptr=c_void_p,
    dims=Integers,
    num_dims=c_size_t,
    element_type=c_int,
    layout=POINTER(Layout),
    device=Handle,
    on_delete_callback=c_void_p,
    on_delete_callback_arg=c_void_p,
    stream=c_void_p,
    buffer=Handle,
    memory=Handle,
)
ToHostArgs = structure(
    src=Handle, host_layout=POINTER(Layout), dst=c_void_p, dst_size=c_size_t, event=Handle
)
CopyToMemoryArgs = structure(buffer=Handle, dst_memory=Handle, dst_buffer=Handle)
