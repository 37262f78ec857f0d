"""The package's exceptions, one for each failing status of the C API."""


class Error(RuntimeError):
    """The work could not be done. Every exception of kfarm's own derives from it."""


class InputError(Error, ValueError):
    """A bad argument, spec or input file."""


class ArgumentError(InputError, TypeError):
    """An argument that a kernel cannot take: a wrong dtype, say, or an array on the CPU."""


class MachineError(Error):
    """The machine lacks something: a compiler, a driver, a GPU or disk space."""


class ClosedError(Error):
    """A farm was used after close, or in a process forked from the one that made it."""
