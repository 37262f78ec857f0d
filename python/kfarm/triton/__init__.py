"""Fills Triton's own cache in parallel, so that an autotuned kernel's first call compiles nothing.

kfarm.triton.precompile(matmul, a, b, c, M, N, K)
matmul[grid](a, b, c, M, N, K)
"""

from .._errors import MachineError

try:
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
        raise MachineError(f"kfarm.triton needs Triton 3.6 or later, not {triton.__version__}")
    from ._parcel import FakeTensor
    from ._precompile import Compiler, Failure, Report, precompile
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"kfarm.triton needs {error.name}: install kfarm[triton]", name=error.name
    ) from error

__all__ = ["Compiler", "Failure", "FakeTensor", "Report", "precompile"]
