"""A stand-in for a GPU. It computes on the CPU, and notes whatever would fail on CUDA or on MPS.

That is an operator that mixes devices, one that torch lists no MPS kernel for, any float64 tensor, and the
work on integers that MPS refuses or rounds in a supported release of torch.
`install` cannot be undone, so it is for a process of its own.
"""

import traceback
from functools import cache, partial
from importlib.resources import files

import torch
import yaml
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME = "standin"
FAULTS = set()
USED = set()

aten = torch.ops.aten
_CPU = torch.device("cpu")
_COPIES = {"copy_", "_to_copy", "_copy_from"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # Their indices may be on the CPU.
_FACTORIES = "arange empty empty_strided eye full ones rand randint randn randperm scalar_tensor zeros"
# MPS computes these in int32 or float32 (ScatterGather.mm, Sort.mm, UnaryKernel.metal), exactly up to here.
_NARROWED = {"scatter_add": 2**31, "scatter_reduce": 2**31, "sort": 2**24, "topk": 2**24, "abs": 2**24}
_LIBRARIES = []


@cache
def _declared():
    listing = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    return {
        entry["func"].partition("(")[0]: entry for entry in yaml.load(listing.read_text(), yaml.CSafeLoader)
    }


@cache
def runs_on_mps(name):
    """Look an operator up in torch's own list. One that is not there is generated from others."""
    entry = _declared().get(name, {})
    backends = [backend for key in entry.get("dispatch", ()) for backend in key.split(", ")]
    if any(backend == "MPS" or backend.startswith("Composite") for backend in backends):
        return True
    return runs_on_mps(entry["structured_delegate"]) if "structured_delegate" in entry else not backends


def _note(fault):
    ours = [frame for frame in traceback.extract_stack() if "/src/unhorse/" in frame.filename]
    FAULTS.add(f"{ours[-1].filename}:{ours[-1].lineno}: {fault}" if ours else fault)


def _check_integers(family, args, result):
    values = result[0] if isinstance(result, tuple) else result
    if family not in _NARROWED or values.is_floating_point():
        return
    if family == "scatter_reduce" and args[4] in ("amin", "amax"):
        _note(f"{family} takes no {args[4]} of integers on MPS before torch 2.13")
    elif (values.abs() >= _NARROWED[family]).any():
        _note(f"{family} loses digits of large integers on MPS")


def _each(function, value):
    if isinstance(value, list | tuple):
        return (
            [_each(function, part) for part in value]
            if isinstance(value, list)
            else (*_each(function, [*value]),)
        )
    return function(value)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=f"{NAME}:0", **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __format__(self, specification):
        return format(self.held, specification)

    def tolist(self):
        return self.held.tolist()

    def untyped_storage(self):  # transformers finds tied weights by their address, when it saves them.
        return self.held.untyped_storage()

    def __tensor_flatten__(self):  # With these two, `Module.to` keeps tied weights tied.
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return OnDevice(parts["held"])

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, *args, **kwargs or {})


def _run(operator, /, *args, **kwargs):
    name, given = operator.name().removeprefix("aten::"), {}
    family, target = name.partition(".")[0], kwargs.get("device")

    def unwrapped(value):
        if isinstance(value, OnDevice):
            given[id(value.held)] = value
            return value.held
        if isinstance(value, torch.Tensor):
            given[id(value)] = value
            first = bool(args) and value is args[0]
            # A scalar may come from the CPU, unless it is written to.
            scalar = value.ndim == 0 and not (first and operator._schema.is_mutable)
            indices = family in _INDEXING and any(value is index for index in args[1])
            if not (scalar or indices or family in _COPIES):
                _note(f"{name} mixes devices")
        return _CPU if isinstance(value, torch.device) else value

    def wrapped(value):
        if not isinstance(value, torch.Tensor) or target == _CPU:
            return value
        if value.dtype == torch.float64:
            _note(f"{name} makes float64, which MPS lacks")
        return given[id(value)] if id(value) in given else OnDevice(value)

    USED.add(name)
    if not runs_on_mps(name):
        _note(f"{name} has no MPS kernel")
    result = operator(*_each(unwrapped, args), **{key: _each(unwrapped, kwargs[key]) for key in kwargs})
    _check_integers(family.rstrip("_"), args, result)
    if torch.Tag.inplace_view in operator.tags:
        return return_and_correct_aliasing(operator, args, kwargs, OnDevice(result))
    return _each(wrapped, result)


def _lstm(inputs, memory, weights, *settings):
    """CUDA and MPS each have a kernel of their own for a whole LSTM."""
    if not all(isinstance(tensor, OnDevice) for tensor in (inputs, *memory, *weights)):
        _note("lstm mixes devices")
    found = torch.lstm(*_each(torch.Tensor.cpu, (inputs, memory, weights)), *settings)
    return tuple(tensor.to(inputs.device) for tensor in found)


def _copy(source, destination, non_blocking=False):
    return _run(aten.copy_.default, destination, source)


class _Backend(_DummyBackendModule):
    """The device draws from the CPU's generator, so that it gives the CPU's results."""

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


def install():
    """Register the device with torch, and return it."""
    _setup_privateuseone_for_python_backend(NAME, _Backend())
    library = torch.library.Library("aten", "IMPL")
    for name in _declared():
        family, _, overload = name.partition(".")
        if family in _FACTORIES.split() and "Device? device" in _declared()[name]["func"]:
            library.impl(
                name, partial(_run, getattr(getattr(aten, family), overload or "default")), "PrivateUse1"
            )
    library.impl("_copy_from", _copy, "PrivateUse1")
    library.impl("lstm.input", _lstm, "AutogradPrivateUse1")
    _LIBRARIES.append(library)
    torch.Generator = _Generator
    return torch.device(NAME, 0)
