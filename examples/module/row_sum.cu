#include "row_sum.h"

__device__ static float warp_sum(float sum) {
    for (int distance = 16; distance; distance /= 2)
        sum += __shfl_xor_sync(~0u, sum, distance);
    return sum;
}

// A block sums one row at a time.
__global__ void __launch_bounds__(BLOCK)
    row_sum(float *__restrict__ y, const float *__restrict__ x, int64_t rows, int64_t columns) {
    constexpr int unroll = UNROLL;
    __shared__ float of_warp[BLOCK / 32];
    for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
        float sum = 0;
#pragma unroll unroll
        for (int64_t column = threadIdx.x; column < columns; column += BLOCK)
            sum += x[row * columns + column];
        sum = warp_sum(sum);
        if (threadIdx.x % 32 == 0)
            of_warp[threadIdx.x / 32] = sum;
        __syncthreads();
        sum = warp_sum(threadIdx.x < BLOCK / 32 ? of_warp[threadIdx.x] : 0);
        if (threadIdx.x == 0)
            y[row] = sum;
        __syncthreads();
    }
}

cudaError_t row_sum_occupancy(int *blocks_per_sm) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks_per_sm, row_sum, BLOCK, 0);
}

void row_sum_launch(float *y, const float *x, int64_t rows, int64_t columns, int blocks,
                    cudaStream_t stream) {
    row_sum<<<blocks, BLOCK, 0, stream>>>(y, x, rows, columns);
}
