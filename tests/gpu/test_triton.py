"""kfarm.triton with PyTorch's tensors and Triton's real driver."""

import re
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import kfarm.triton  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402
from triton_host import blocks, compiles, make_scale, make_tile_copy  # noqa: E402

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Precompiles and calls. The call must add nothing to the cache: no kernel and no stub."""
    cache = tmp_path_factory.mktemp("triton")

    def call(kernel, grid, *args):
        assert kfarm.triton.precompile(kernel, *args).compiled == len(kernel.configs)
        before = set(cache.rglob("*"))
        with compiles() as seen:
            kernel[grid](*args)
        assert (len(seen.hits), len(seen.misses)) == (len(kernel.configs), 0)
        assert set(cache.rglob("*")) == before
        lists = Path("/proc/self/task").glob("*/children")
        for child in (Path("/proc", pid) for path in lists for pid in path.read_text().split()):
            if "kfarm.triton" in (child / "cmdline").read_text():
                loaded = set(re.findall(r"libtorch|libcuda\.so", (child / "maps").read_text()))
                assert not loaded

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(cache))
        yield call


@pytest.mark.parametrize(("dtype", "offset"), [(torch.float32, 0), (torch.bfloat16, 1)])
def test_the_call_compiles_nothing(call, dtype, offset):
    x = torch.randn(4096, device="cuda", dtype=dtype)[offset:]
    y = torch.empty_like(x)
    kernel = triton.autotune(blocks(128, 256), key=["n"], reset_to_zero=["y"])(make_scale(2))
    call(kernel, lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),), y, x, len(x))
    assert torch.equal(y, 2 * x)


def test_descriptors(call):
    x = torch.randn(64, 64, device="cuda")
    y = torch.empty_like(x)
    descriptors = [TensorDescriptor.from_tensor(tensor, [1, 1]) for tensor in (y, x)]
    call(make_tile_copy(), lambda meta: (64 // meta["BLOCK"],) * 2, *descriptors)
    assert torch.equal(y, x)
