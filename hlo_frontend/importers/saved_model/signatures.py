"""Each signature of a SavedModel becomes a function, and each variable a constant."""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func, Return
from conversion.emit import Builder
from conversion.ir import DenseElements, DictAttr, Error, Region, Value, verify
from conversion.ir.attributes import GIVEN_NAME
from hlo_frontend.dialect.base import compatible
from hlo_frontend.dialect.distributed import TOKENS, CreateToken
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.importers.conventions import specialize_platform
from hlo_frontend.importers.saved_model.checkpoint import Checkpoint
from hlo_frontend.importers.saved_model.graphs import Graph
from hlo_frontend.importers.saved_model.linking import link
from hlo_frontend.importers.saved_model.messages import as_dict, decode
from hlo_frontend.importers.saved_model.tensors import constant_of, element_of, type_of
from typeconv import FunctionType, Type

_DEFAULT = "serving_default"
_PLAIN_TENSORFLOW = (
    "only the StableHLO of jax2tf's native serialization is read. For other TensorFlow code, save "
    "what `experimental_get_compiler_ir` gives of a `tf.function(jit_compile=True)`"
)


class _Variable(NamedTuple):
    node: str


def read_saved_model(
    data: bytes, folder: Path | None, platform: str | None, read_module: Callable[[bytes], Module]
) -> Module:
    """Builds a module with a function for each signature.

    If there is a default signature, the others are private, and one that cannot be read is left
    out.
    """
    graphs = decode("SavedModel", data).meta_graphs
    if not graphs:
        raise Error("the SavedModel has no graph")
    chosen = min(graphs, key=lambda graph: list(graph.info.tags) != ["serve"])
    signatures = {k: x for k, x in as_dict(chosen.signatures).items() if not k.startswith("__")}
    if not signatures:
        note = "save it with `signatures=`, or give its tf.function an `input_signature`"
        raise Error("the SavedModel has no signature", notes=[note])
    importer = _Importer(chosen, Checkpoint(folder), platform, read_module)
    for name in sorted(signatures):
        is_needed = name == _DEFAULT or _DEFAULT not in signatures
        try:
            importer.add(name, signatures[name], "public" if is_needed else "private")
        except Error as error:
            if is_needed:
                raise
            reason = error.diagnostics[0].message
            warnings.warn(f"the signature '{name}' is left out: {reason}", stacklevel=1)
    verify(importer.module)
    return importer.module


def _in_order(entries: Any) -> list[Any]:
    """Sorts entries by name, with `output_2` before `output_10`."""
    return sorted(entries, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), x.key))


class _Importer:
    def __init__(
        self,
        meta_graph: Any,
        checkpoint: Checkpoint,
        platform: str | None,
        read_module: Callable[[bytes], Module],
    ) -> None:
        self.module = Module(regions=[Region()])
        self._graph, self._saver = Graph(meta_graph.graph), meta_graph.saver
        self._checkpoint, self._platform, self._read_module = checkpoint, platform, read_module
        self._reserved = {"main", *as_dict(meta_graph.signatures)}
        self._callees: dict[bytes, Func] = {}
        self._keys: dict[_Variable, str] = {}
        self._b = Builder()

    def add(self, name: str, signature: Any, visibility: str) -> None:
        inputs, outputs = _in_order(signature.inputs), _in_order(signature.outputs)
        try:
            body = Region(type_of(entry.value) for entry in inputs)
            self._b = Builder(body)
            given = {entry.value.name: x for entry, x in zip(inputs, body.args, strict=True)}
            results = self._graph.evaluate(given, [x.value.name for x in outputs], self._build)
            self._b.create(Return, results)
        except (LookupError, ValueError, AttributeError) as error:
            raise Error(f"the graph of the signature '{name}' is not valid: {error!r}") from None
        attributes = {
            "sym_name": name,
            "sym_visibility": visibility,
            "function_type": FunctionType(tuple(body.arg_types), tuple(x.type for x in results)),
            "arg_attrs": tuple(DictAttr.of({GIVEN_NAME: x.key}) for x in inputs),
            "res_attrs": tuple(DictAttr.of({"jax.result_info": x.key}) for x in outputs),
        }
        self.module.body.insert(Func((), (), attributes, [body]))

    def _build(self, node: Any, attributes: dict[str, Any], inputs: list[Any]) -> Sequence[Any]:
        match node.op:
            case "VarHandleOp":
                return [_Variable(node.name)]
            case "ReadVariableOp":
                return [self._constant(self._checkpoint.tensor(self._key_of(inputs[0])))]
            case "Const":
                return [self._constant(constant_of(attributes["value"].tensor))]
            case "Cast":
                type = inputs[0].type.with_element(element_of(attributes["DstT"].type))
                return [self._b.emit(Convert, inputs, type)]
            case "XlaCallModule":
                return self._call(self._callee(attributes), inputs)
        message = f"the SavedModel uses TensorFlow's op {node.op}, in its node '{node.name}'"
        raise Error(message, notes=[_PLAIN_TENSORFLOW])

    def _constant(self, value: DenseElements) -> Value:
        return self._b.emit(Constant, [], value.type, {"value": value})

    def _callee(self, attributes: dict[str, Any]) -> Func:
        def texts(key: str) -> list[str]:
            return (
                [x.decode().lower() for x in attributes[key].list.texts if x]
                if key in attributes
                else []
            )

        if texts("dim_args_spec"):
            raise Error("an XlaCallModule with dim_args_spec is not supported; export it again")
        if (data := attributes["module"].text) not in self._callees:
            part = self._read_module(data)
            specialize_platform(part, texts("platforms"), self._platform)
            self._callees[data] = link(part, self.module, self._reserved)
        return self._callees[data]

    def _call(self, callee: Func, inputs: list[Value]) -> list[Value]:
        """Calls the module of an XlaCallModule.

        Its leading tokens are created here, as TensorFlow would.
        """
        tokens = [self._b.emit(CreateToken, [], x) for x in callee.type.inputs if x in TOKENS]
        pairs = zip([*tokens, *inputs], callee.type.inputs, strict=True)
        arguments = [self._converted(value, type) for value, type in pairs]
        call = self._b.create(Call, arguments, callee.type.results, {"callee": callee.symbol})
        return [result for result in call.results if result.type not in TOKENS]

    def _converted(self, value: Value, type: Type) -> Value:
        if not compatible(value.type, type):
            raise Error(f"an XlaCallModule takes a {type}, but is given a {value.type}")
        return value if value.type is type else self._b.emit(Convert, [value], type)

    def _key_of(self, variable: _Variable) -> str:
        """A variable's key in the checkpoint, which only the graph that restores it tells."""
        if not self._keys and self._saver.restore_op_name:
            self._graph.evaluate({}, [f"^{self._saver.restore_op_name}"], self._restore)
        if variable not in self._keys:
            raise Error(f"the SavedModel does not restore its variable '{variable.node}' whole")
        return self._keys[variable]

    def _restore(self, node: Any, attributes: dict[str, Any], inputs: list[Any]) -> Sequence[Any]:
        match node.op:
            case "VarHandleOp":
                return [_Variable(node.name)]
            case "Const":
                return [
                    [text.decode(errors="replace") for text in attributes["value"].tensor.texts]
                ]
            case "RestoreV2":
                return list(inputs[1])
            case "AssignVariableOp" if isinstance(inputs[1], str):
                self._keys[inputs[0]] = inputs[1]
        return [None]
