"""Kernels for the tests of kfarm.triton, and a driver under which Triton's own autotuner and
compiler run with no GPU."""

import contextlib
import itertools
import types

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


class Driver:
    """Launches nothing, and finds each config slower than the last."""

    def __init__(self):
        self.stubs, self.launches, self.clock = [], 0, itertools.count(1)
        self.utils = types.SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 232448},
            load_binary=lambda *_: (1, 1, 0, 0, 1024),
            unload_module=lambda *_: None,
        )

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def launcher_cls(self, source, metadata):
        self.stubs.append(source.signature)
        return self.launch

    def launch(self, *_):
        self.launches += 1

    def get_benchmarker(self):
        def time(call, quantiles, **_):
            call()
            return [next(self.clock)] * 3

        return time


class Dtype:
    """As a framework has them."""

    itemsize = 4

    def __str__(self):
        return "torch.float32"

    def __reduce__(self):
        raise TypeError("workers do not have the framework")


FLOAT32 = Dtype()


class Tensor:
    """Like a real one, it cannot be copied to another process."""

    def __init__(self, address=0x1000, dtype=FLOAT32, shape=(64, 64)):
        self.address, self.dtype, self.shape = address, dtype, shape

    def data_ptr(self):
        return self.address

    def stride(self):
        return (self.shape[1], 1)

    def __reduce__(self):
        raise TypeError("a tensor's data stays here")


@contextlib.contextmanager
def compiles():
    """Collects the cubins that this process compiles, and those that it finds in the cache."""
    seen = types.SimpleNamespace(misses=[], hits=[])

    def listen(*, metadata_group, cache_hit, **_):
        path = next(path for name, path in metadata_group.items() if name.endswith(".cubin"))
        with open(path, "rb") as file:
            (seen.hits if cache_hit else seen.misses).append(file.read())

    triton.knobs.compilation.listener = listen
    try:
        yield seen
    finally:
        triton.knobs.compilation.listener = None


def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


def make_scale(factor):
    """A new kernel each time, and for each factor a new key in the cache."""
    factor = tl.constexpr(factor)

    @triton.jit
    def scale(y, x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
        tl.static_assert(BLOCK != 2, "two is too few")
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        mask = None if EVEN else at < n
        tl.store(y + at, tl.load(x + at, mask) * factor, mask)

    return scale


def make_tile_copy():
    """Its configs' hook sets the block shape of the descriptors, which is part of their type."""

    def shape_blocks(args):
        args["y"].block_shape = args["x"].block_shape = [args["BLOCK"]] * 2

    @triton.autotune(blocks(16, 32, pre_hook=shape_blocks), key=[])
    @triton.jit
    def tile_copy(y, x, BLOCK: tl.constexpr):
        at = [tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK]
        y.store(at, x.load(at))

    return tile_copy
