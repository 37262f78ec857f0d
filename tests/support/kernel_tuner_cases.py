"""A Kernel Tuner script, for the stand-in device and for a real GPU."""

import numpy as np

SOURCE = """__constant__ float offset[1];
__global__ void add(float *y, const float *x, int n) {
    __shared__ float tile[SHARED];
    int i = blockIdx.x * block_size_x + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : 0;
    __syncthreads();
    if (i < n)
        y[i] = tile[threadIdx.x] + offset[0] + (n < 0 ? tile[-n] : 0);
}
"""
PARAMS = {"block_size_x": [64, 128], "SHARED": [128, 2**15], "unused": [0, 1]}


def tune_add(source=SOURCE, params=PARAMS, **options):
    """Each config's outcome: a time, or the name of its error."""
    import kernel_tuner

    x = np.arange(1000, dtype=np.float32)
    results, _ = kernel_tuner.tune_kernel(
        "add",
        source,
        1000,
        [np.zeros_like(x), x, np.int32(1000)],
        params,
        cmem_args={"offset": np.float32([3])},
        quiet=True,
        **options,
    )
    return {
        tuple(r[name] for name in params): type(r.get("__error__", r.get("time"))).__name__
        for r in results
    }
