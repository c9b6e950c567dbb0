"""Builds an ONNX graph from arithmetic on named values."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the nodes
_BLOCK_ENTRIES = 1 << 20  # of the largest intermediate value
_ROWS = "rows"
_OPSET, _TEXT_OPSET, _ML_OPSET = 18, 20, 2  # the oldest that have the operators in use
_ML, _TEXT_OPERATORS = "ai.onnx.ml", {"StringSplit", "Tokenizer"}
RUNTIME = "com.microsoft"  # ONNX Runtime's own operators. No standard one splits a word.


class Port(NamedTuple):
    """An input or output: its type, which is `object` for text, and the shape of one row."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __str__(self) -> str:
        name = "string" if self.dtype.kind == "O" else self.dtype.name
        return f"{name}[{', '.join(map(str, [_ROWS, *self.shape]))}]"


@dataclass(frozen=True)
class Value:
    """A tensor. ONNX never converts: beside float64 write 1.0, and beside int64 write 1."""

    graph: "Graph"
    name: str

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.graph.apply("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def cast(self, dtype: DTypeLike = np.float64) -> "Value":
        return self.apply("Cast", to=_tensor_type(dtype))

    def take(self, places: Any, axis: int = 1) -> "Value":
        return self.apply("Gather", places, axis=axis)

    def sum(self, axis: int = 1, *, keep: bool = True) -> "Value":
        return self.apply("ReduceSum", [axis], keepdims=int(keep))

    def beside(self, *others: "Value") -> "Value":
        return self.apply("Concat", *others, axis=1) if others else self

    def select(self, if_true: Any, if_false: Any) -> "Value":
        return self.apply("Where", if_true, if_false)


class Graph:
    """Nodes in the order of their making. An operand that is no `Value` becomes a constant."""

    def __init__(self, inputs: Mapping[str, Port]) -> None:
        self.inputs = dict(inputs)
        self.outputs: dict[str, Port] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._operators: set[str] = set()
        self._numbers, self._bytes, self._widest = itertools.count(), 0, 1

    def input(self, name: str) -> Value:
        return Value(self, name)

    def output(self, name: str, value: Value, port: Port) -> None:
        while name in self.inputs:  # a column may well be called "label"
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs[name] = port

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        return self.apply_for(1, operator, *operands, **attributes)[0]

    def apply_for(
        self, results: int, operator: str, *operands: Any, **attributes: Any
    ) -> list[Value]:
        """For an operator with several results."""
        names = [self._as_value(operand).name for operand in operands]
        made = [self._fresh(operator) for _ in range(results)]
        self._nodes.append(
            helper.make_node(operator, names, [each.name for each in made], **attributes)
        )
        self._operators.add(operator)
        return made

    def look_up(self, given: Value, table: Mapping[Any, int], default: int) -> Value:
        """The keys are all texts, or all integers."""
        keys, values = list(table), list(table.values())
        name = "keys_strings" if isinstance(keys[0], str) else "keys_int64s"
        options = {name: keys, "values_int64s": values, "default_int64": default}
        return given.apply("LabelEncoder", domain=_ML, **options)

    def check_room(self, size: int) -> None:
        """Refuse a constant of this many bytes, before it is made, if the file cannot hold it."""
        if self._bytes + size > LARGEST_FILE:
            raise ValueError(
                f"This model needs at least {(self._bytes + size) / 2**30:.1f} GB as ONNX, and a "
                "file holds at most 2 GB. Compress a kernel model first, or use fewer columns."
            )

    def holds(self, entries: int) -> None:
        """Note that some intermediate value has this many entries for each row."""
        self._widest = max(self._widest, entries)

    def in_blocks(
        self, matrices: Mapping[str, Value], compute: Callable[[dict[str, Value]], dict[str, Value]]
    ) -> dict[str, Value]:
        """`compute` on a few rows at a time, so that memory does not grow with the batch.

        Its results are float64 matrices. A loop's results must all have one shape, so the last
        block repeats the last row.
        """
        # With the greatest height, an input that is too short is an error and is not overlooked.
        heights = (each.apply("Shape", end=1) for each in matrices.values())
        height = self.apply("Max", *heights)
        rows, step = height.apply("Squeeze"), self._fresh("step")
        count = ((rows + step - 1) / step).apply("Max", 1)
        size = (rows + count - 1) / count
        offsets, last = self.apply("Range", 0, size, 1), rows - 1

        outer, self._nodes = self._nodes, []
        turn, going = self._fresh("turn"), self._fresh("going")
        picked = (turn * size + offsets).apply("Min", last)
        results = compute({name: each.take(picked, axis=0) for name, each in matrices.items()})
        returned = [each.apply("Identity") for each in (going, *results.values())]
        body = helper.make_graph(
            self._nodes,
            "block",
            [_declared(turn.name, np.int64, []), _declared(going.name, bool, [])],
            [_declared(returned[0].name, bool, [])]
            + [_declared(each.name, np.float64, [None, None]) for each in returned[1:]],
            value_info=_tokens(self._nodes),
        )
        self._nodes = outer

        self._define(step, max(1, _BLOCK_ENTRIES // self._widest))
        stacks = self.apply_for(len(results), "Loop", count, True, body=body)
        return {
            name: stack.apply("Flatten", axis=2).apply("Slice", [0], height)
            for name, stack in zip(results, stacks, strict=True)
        }

    def serialized(self, title: str, metadata: Mapping[str, str]) -> bytes:
        opsets = [helper.make_opsetid("", _OPSET)]
        if self._operators & _TEXT_OPERATORS:
            opsets = [helper.make_opsetid("", _TEXT_OPSET), helper.make_opsetid(_ML, _ML_OPSET)]
        version = helper.find_min_ir_version_for(opsets)  # runtimes lag behind `onnx`
        opsets += [helper.make_opsetid(RUNTIME, 1)] * ("Tokenizer" in self._operators)
        model = helper.make_model(
            helper.make_graph(self._nodes, title, _ports(self.inputs), _ports(self.outputs)),
            opset_imports=opsets,
            ir_version=version,
            producer_name="widemargin",
        )
        model.graph.initializer.extend(self._constants)
        helper.set_model_props(model, dict(metadata))
        self.check_room(model.ByteSize() - self._bytes)
        return bytes(model.SerializeToString())

    def _fresh(self, stem: str) -> Value:
        names = (f"{stem}_{number}" for number in self._numbers)
        return Value(self, next(name for name in names if name not in self.inputs))

    def _as_value(self, operand: Any) -> Value:
        if isinstance(operand, Value):
            return operand
        return self._define(self._fresh("constant"), operand)

    def _define(self, value: Value, contents: Any) -> Value:
        array = np.asarray(contents)
        self.check_room(array.nbytes)
        self._bytes += array.nbytes
        array = array.astype(object) if array.dtype.kind == "U" else array
        self._constants.append(numpy_helper.from_array(array, value.name))
        return value


def _tensor_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _declared(name: str, dtype: DTypeLike, shape: Iterable[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _tensor_type(dtype), list(shape))


def _tokens(nodes: Iterable[onnx.NodeProto]) -> list[onnx.ValueInfoProto]:
    """`onnx` cannot infer the tokenizer's type, and its checker up to 1.21 crashes without one."""
    return [_declared(n.output[0], object, [None, None]) for n in nodes if n.domain == RUNTIME]


def _ports(ports: Mapping[str, Port]) -> list[onnx.ValueInfoProto]:
    return [_declared(name, port.dtype, [_ROWS, *port.shape]) for name, port in ports.items()]
