#include <cuda_fp16.h>

// One thread for each output.
__global__ void gemm_plain(float *c, const half *a, const half *b, int n, int k) {
    const size_t row = blockIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= n)
        return;
    float sum = 0;
    for (size_t i = 0; i < k; i++)
        sum += __half2float(a[row * k + i]) * __half2float(b[i * n + col]);
    c[row * n + col] = sum;
}
