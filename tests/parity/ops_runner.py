"""Runs one public op and its gradient on the library's own kernels, through ctypes.

Each function's parameters are read from its header, so an op needs no code of its own here.
"""

import ctypes
import re
from collections.abc import Sequence
from ctypes import POINTER, byref, c_bool, c_double, c_int, c_int32, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stagecoach_tokenizer import LIBRARY, Library

HEADERS = Path(__file__).resolve().parents[2] / "include/stagecoach"
DEVICES = ("CPU", "GPU")  # in the order of stc_device_kind
DTYPES = (  # and of stc_dtype
    *(torch.float32, torch.float64, torch.int32, torch.int64, torch.uint8),
    *(torch.bfloat16, torch.float16),
)
NUMBERS: dict[str, Any] = {"int": c_int, "int64_t": c_int64, "double": c_double, "bool": c_bool}
CONSTANT, VARIABLE = 0, 1


class Value(ctypes.Structure):
    _fields_ = (("id", c_int32),)


class Type(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("axes", c_int), ("shape", c_int64 * 6))


class View(ctypes.Structure):
    _fields_ = (("type", Type), ("data", c_void_p))


class RunnerOptions(ctypes.Structure):
    _fields_ = (
        ("eager", c_bool),
        ("check_finite", c_bool),
        ("shuffle", c_uint64),
        ("outputs", POINTER(Value)),
        ("output_count", c_int),
        ("threads", c_int),
        ("device", c_int),
        ("gpu", c_int),
    )


def declarations(header: str) -> dict[str, list[str]]:
    """The functions of a header, without `stc_`, and their parameters' types after the graph."""
    code = re.sub(r"//.*", "", (HEADERS / header).read_text())
    return {
        name: [re.sub(r"\w+$", "", each.strip()).strip() for each in parameters.split(",")[1:]]
        for name, parameters in re.findall(r"\bstc_(\w+)\(([^()]*)\);", code)
    }


def type_of(tensor: Tensor) -> Type:
    return Type(DTYPES.index(tensor.dtype), tensor.dim(), (c_int64 * 6)(*tensor.shape))


@dataclass(frozen=True)
class Outcome:
    results: list[Tensor]  # what the op returns, then what it gives through pointers
    gradients: list[Tensor | None]  # by argument


class Recording:
    """A graph with one op in it."""

    def __init__(self, library: Library, graph: c_void_p) -> None:
        self.library = library
        self.graph = graph
        self.inputs: list[tuple[Value, Tensor]] = []

    def record(self, name: str, *arguments: object) -> Value:
        function = getattr(self.library.symbols, f"stc_{name}")
        function.restype = Value
        value: Value = function(self.graph, *arguments)
        return value

    def add_input(self, kind: int, tensor: Tensor) -> Value:
        value = self.record("input", kind, type_of(tensor))
        self.inputs.append((value, tensor.detach().contiguous()))
        return value

    def convert(self, parameter: str, argument: Any) -> object:  # noqa: ANN401
        """A tensor also stands for its type, or for its memory."""
        match parameter:
            case "stc_value":
                return self.add_input(VARIABLE, argument)
            case "stc_type":
                return type_of(argument)
            case "stc_dtype":
                return DTYPES.index(argument)
            case "const void *":
                return c_void_p(argument.data_ptr())
            case "const int *":
                return (c_int * len(argument))(*argument)
        return NUMBERS[parameter](argument)

    def differentiate(self, result: Value, gradient: Tensor) -> None:
        seed = self.add_input(CONSTANT, gradient)
        self.library.symbols.stc_differentiate(self.graph, (Value * 2)(result, seed), 1)

    def read(self, runner: c_void_p, value: Value) -> Tensor:
        view = View()
        self.library.call("runner_read", runner, value, byref(view))
        shape = view.type.shape[: view.type.axes]
        tensor = torch.empty(shape, dtype=DTYPES[view.type.dtype])
        ctypes.memmove(tensor.data_ptr(), view.data, tensor.nbytes)
        return tensor


class Runner:
    def __init__(self) -> None:
        self.library = Library(LIBRARY)
        self.parameters = {
            name: types
            for header in ("graph.h", "ops.h", "elementwise.h", "reduction.h", "indexing.h")
            for name, types in declarations(header).items()
        }

    def devices(self) -> Sequence[str]:
        return DEVICES[: 1 + self.library.symbols.stc_default_device()]

    def run(
        self, name: str, arguments: Sequence[object], gradient: Tensor | None, device: str
    ) -> Outcome:
        """`gradient` is that of the first result, or None to run no backward."""
        taken = [each for each in self.parameters[name] if each != "stc_value *"]
        further = [Value() for _ in range(len(self.parameters[name]) - len(taken))]
        with self.library.make("graph", "create", None) as graph:
            recording = Recording(self.library, graph)
            given = [recording.convert(*pair) for pair in zip(taken, arguments, strict=True)]
            results = [recording.record(name, *given, *map(byref, further)), *further]
            if gradient is not None:
                recording.differentiate(results[0], gradient)
            gradients = [
                recording.record("gradient", each) if isinstance(each, Value) else Value()
                for each in given
            ]
            options = RunnerOptions(
                outputs=(Value * len(results))(*results),
                output_count=len(results),
                device=DEVICES.index(device),
            )
            with self.library.make("runner", "create", graph, byref(options)) as runner:
                for value, tensor in recording.inputs:
                    self.library.call("runner_bind", runner, value, c_void_p(tensor.data_ptr()))
                self.library.call("runner_forward", runner)
                if gradient is not None:
                    self.library.call("runner_backward", runner)
                return Outcome(
                    [recording.read(runner, each) for each in results],
                    [recording.read(runner, each) if each.id else None for each in gradients],
                )
