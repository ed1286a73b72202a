"""What every command does with its options, and with an error that the user can fix."""

import atexit
import gc
import io
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar

from annotated_types import Interval
from pydantic import TypeAdapter, ValidationError

from disco_core.errors import DiscoError

Gpus = Annotated[int, Interval(ge=1, le=1024)]

type_adapter = cache(TypeAdapter[Any])


@dataclass(frozen=True)
class CheckedOptions:
    """A command's options, whose values are held to their annotations as soon as they are set."""

    flag_prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = validate(option.type, getattr(self, option.name), flag(self.flag_prefix + option.name))
            object.__setattr__(self, option.name, value)
        self.check()

    def check(self) -> None:
        """Refuse options that do not go together."""

    def allow_one_of(self, *names: str) -> None:
        if len(given := [flag(name) for name in names if getattr(self, name) is not None]) > 1:
            raise DiscoError(f"Give {given[0]} or {given[1]}, not both.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validate(annotation: Any, value: object, name: str | None = None, context: object = None) -> Any:
    """Return the value as its annotation wants it, or raise an error that names it, or else its faulty field."""
    try:
        return type_adapter(annotation).validate_python(value, context=context)
    except ValidationError as error:
        fault = error.errors()[0]
        raise DiscoError(f"{name or json.dumps(fault['loc'][0])}: {describe_fault(fault)}.") from None


def describe_fault(fault: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors for a user."""
    if "unexpected" in fault["type"] or fault["type"] == "missing":
        return "no such setting" if "unexpected" in fault["type"] else "a value is missing"
    message = fault["msg"].replace("Input should", "it must").removeprefix("Value error, ")
    return f"{message}, not {fault['input']!r:.60}"


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with status 1 and the message alone. Any other exception is a bug, and keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, output to a file or pipe has a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    _collect_garbage_lightly()
    try:
        yield
    except DiscoError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}")


def _collect_garbage_lightly() -> None:
    """Make full collections rare, and skip the last one. Young cycles are freed as promptly as before.

    torch and diffusers bring a million objects that never die, and walking them took a third of a short command.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Do not skip it once nanobind is loaded, as by Triton, since that would list the surviving objects as leaks."""
    if not any(metaclass.__module__ == "nanobind" for metaclass in type.__subclasses__(type)):
        gc.freeze()
