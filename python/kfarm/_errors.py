"""The package's exceptions, one for each failing status of the C API."""

from __future__ import annotations

import re
import traceback

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Python's subprocess reports a signal with "died with", and a shell with an exit status over 128.
_MISHAP = re.compile(
    r"died with (<Signals|unknown signal)|exit status (129|1[3-8][0-9])\b|out.of.memory|MemoryError"
    r"|memory ?allocation|cannot allocate memory|bad_alloc|no space left|disk quota exceeded"
    r"|too many open files|input/output error|(could not|cannot) open (in|out)put file",
    re.IGNORECASE,
)
# Triton's errors give a place, up to 12 lines of the kernel, and a caret. Those may say anything.
_QUOTED_SOURCE = re.compile(r"at \d+:\d+:\n(.*\n){1,12}? *\^$", re.MULTILINE)


def blames_machine(trouble: BaseException | str) -> bool:
    """Whether a failure may be no verdict on the code, as when a compiler was killed or lacked
    memory. Such a failure is never stored, and neither is a winner that it may have decided."""
    if isinstance(trouble, BaseException):
        trouble = "".join(traceback.format_exception(type(trouble), trouble, None, limit=0))
    return bool(_MISHAP.search(_QUOTED_SOURCE.sub("", trouble)))


def printable(text: str) -> str:
    """Messages quote users' text and compilers' logs, which must not drive a terminal."""
    return _CONTROL_CHARACTER.sub("?", text)


class Error(RuntimeError):
    """The work could not be done. Every exception of kfarm's own derives from it."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(Error, ValueError):
    """A bad argument, spec or input file."""


class ArgumentError(InputError, TypeError):
    """An argument that a kernel cannot take: a wrong dtype, say, or an array on the CPU."""


class MachineError(Error):
    """The machine lacks something: a compiler, a driver, a GPU or disk space."""


class ClosedError(Error):
    """A farm was used after close, or in a process forked from the one that made it."""
