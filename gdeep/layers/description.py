"""Layers to plain data and back. Only a class that is listed here or passed in is ever made."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from gdeep.errors import InputError
from gdeep.layers import activations, augmentation, basic, convolution, normalization
from gdeep.layers.base import BuiltinLayer, Layer

_BUILTIN = {
    name: kind
    for module in (activations, augmentation, basic, convolution, normalization)
    for name, kind in vars(module).items()
    if dataclasses.is_dataclass(kind) and isinstance(kind, type)
    if issubclass(kind, BuiltinLayer) and not name.startswith("_")
}


def describe_layer(layer: Layer) -> dict[str, Any]:
    if dataclasses.is_dataclass(layer):
        settings = {f.name: getattr(layer, f.name) for f in dataclasses.fields(layer) if f.init}
    else:
        settings = dict(vars(layer))
    if isinstance(layer, basic.Residual):
        settings["layers"] = [describe_layer(inner) for inner in layer.layers]
    name = type(layer).__name__
    return {"type": name, "custom": _BUILTIN.get(name) is not type(layer), "settings": settings}


def rebuild_layer(description: Any, own: Sequence[type[Any]]) -> Layer:
    match description:
        case {"type": str(name), "custom": bool(is_own), "settings": dict(settings)}:
            kind = _own_class(name, own) if is_own else _BUILTIN.get(name)
        case _:
            raise InputError("a layer must be described by its type, custom and settings")
    if kind is None:
        raise InputError(f"it has a layer {name} that this version lacks; upgrade gdeep")
    try:
        if issubclass(kind, basic.Residual):
            settings = {**settings, "layers": [rebuild_layer(d, own) for d in settings["layers"]]}
        if dataclasses.is_dataclass(kind):
            return kind(**settings)
    except (TypeError, KeyError) as error:
        raise InputError(f"the settings {list(settings)} do not fit {name}: {error}") from None
    layer = kind.__new__(kind)
    vars(layer).update(settings)
    return layer


def _own_class(name: str, own: Sequence[type[Any]]) -> type[Layer]:
    for kind in own:
        if not (isinstance(kind, type) and issubclass(kind, Layer)):
            raise InputError(f"layers must list classes derived from gdeep.Layer but has {kind!r}")
        if kind.__name__ == name:
            return kind
    raise InputError(f"it has a layer of your own, {name}; pass its class as layers=[{name}]")
