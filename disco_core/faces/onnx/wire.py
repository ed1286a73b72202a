"""Protocol Buffers' wire format, as far as ONNX files use it.

The `onnx` package would do this, but installing it upgrades protobuf and numpy under every other ComfyUI pack.
"""

import struct
from collections import defaultdict
from typing import Any

Fields = dict[str, list[Any]]  # each value is an int, or a view of bytes

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5


class Message:
    """A kind of message, given by the names and numbers of its fields. Any field may repeat, so each is a list."""

    def __init__(self, **numbers: int) -> None:
        self._numbers = numbers

    def decode(self, message: memoryview) -> Fields:
        found = decode(message)
        return {name: found[number] for name, number in self._numbers.items()}

    def encode(self, **fields: list[Any]) -> bytes:
        return encode({self._numbers[name]: values for name, values in fields.items()})


def decode(message: memoryview) -> dict[int, list[Any]]:
    """One level of a message. Nothing is copied, so weights that nobody looks at are never read."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        number, kind = divmod(key, 8)
        if kind == _VARINT:
            value, at = _read_varint(message, at)
            fields[number].append(value)
            continue
        size, at = _read_varint(message, at) if kind == _SIZED else ({_FIXED_32: 4, _FIXED_64: 8}.get(kind, -1), at)
        if number < 1 or not 0 <= size <= len(message) - at:
            raise ValueError("it is cut short, or in another format")
        fields[number].append(message[at : at + size])
        at += size
    return fields


def integers(values: list[Any]) -> list[int]:
    """A repeated integer field, which a writer may or may not have packed."""
    found = [value for value in values if isinstance(value, int)]
    for packed in (value for value in values if not isinstance(value, int)):
        at = 0
        while at < len(packed):
            value, at = _read_varint(packed, at)
            found.append(value)
    return found


def encode(fields: dict[int, list[Any]]) -> bytes:
    """A message whose values are ints, floats, strings, or the bytes of another message."""
    parts = []
    for number, values in fields.items():
        for value in values:
            if isinstance(value, int):
                parts += [_varint(8 * number + _VARINT), _varint(value)]
            elif isinstance(value, float):
                parts += [_varint(8 * number + _FIXED_32), struct.pack("<f", value)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(8 * number + _SIZED), _varint(len(content)), content]
    return b"".join(parts)


def _read_varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value - (value >> 63 << 64), at + place + 1
    raise ValueError("it is cut short, or in another format")


def _varint(value: int) -> bytes:
    value %= 1 << 64
    groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])
