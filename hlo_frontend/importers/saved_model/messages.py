"""Declares the few fields of TensorFlow's protos that we read, so TensorFlow is not needed."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from conversion.ir import Error

# Each field is `name:number:type`, with `*` for a list. A map is a list of keys and values.
_MESSAGES = {
    "SavedModel": "meta_graphs:2:MetaGraph*",
    "MetaGraph": "info:1:MetaInfo graph:2:Graph saver:3:Saver signatures:5:SignatureEntry*",
    "MetaInfo": "tags:4:string*",
    "Saver": "restore_op_name:3:string",
    "SignatureEntry": "key:1:string value:2:Signature",
    "Signature": "inputs:1:TensorEntry* outputs:2:TensorEntry*",
    "TensorEntry": "key:1:string value:2:TensorInfo",
    "TensorInfo": "name:1:string dtype:2:int32 shape:3:Shape",
    "Shape": "dims:2:Dim* unknown_rank:3:bool",
    "Dim": "size:1:int64",
    "Graph": "nodes:1:Node* library:2:Library",
    "Library": "functions:1:Function*",
    "Function": "header:1:Header nodes:3:Node* results:4:NameEntry* effects:6:NameEntry*",
    "Header": "name:1:string inputs:2:Named* outputs:3:Named*",
    "Named": "name:1:string",
    "NameEntry": "key:1:string value:2:string",
    "Node": "name:1:string op:2:string inputs:3:string* attributes:5:AttributeEntry*",
    "AttributeEntry": "key:1:string value:2:Attribute",
    "Attribute": "list:1:List text:2:bytes type:6:int32 tensor:8:Tensor function:10:Named",
    "List": "texts:2:bytes*",
    "Tensor": """
        dtype:1:int32 shape:2:Shape content:4:bytes f32:5:float* f64:6:double* integers:7:int32*
        texts:8:bytes* c64:9:float* i64:10:int64* i1:11:bool* c128:12:double* halves:13:int32*
        ui32:16:uint32* ui64:17:uint64* bytes:18:bytes
    """,
    "BundleHeader": "shard_count:1:int32 is_big_endian:2:bool",
    "BundleEntry": """
        dtype:1:int32 shape:2:Shape shard:3:int32 offset:4:int64 size:5:int64 checksum:6:fixed32
        slices:7:bytes*
    """,
}


def decode(kind: str, data: bytes) -> Any:
    try:
        return message_factory.GetMessageClass(_pool().FindMessageTypeByName(kind)).FromString(data)
    except DecodeError:
        raise Error("the SavedModel is damaged or cut short") from None


def as_dict(entries: Any) -> dict[str, Any]:
    return {entry.key: entry.value for entry in entries}


@cache
def _pool() -> Any:
    fields = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="saved_model.proto", syntax="proto3")
    for kind, listed in _MESSAGES.items():
        message = file.message_type.add(name=kind)
        for name, number, spelled in (field.split(":") for field in listed.split()):
            type = spelled.removesuffix("*")
            label = fields.LABEL_OPTIONAL if type == spelled else fields.LABEL_REPEATED
            field = message.field.add(name=name, number=int(number), label=label)
            if type in _MESSAGES:
                field.type, field.type_name = fields.TYPE_MESSAGE, f".{type}"
            else:
                field.type = fields.Type.Value(f"TYPE_{type.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
