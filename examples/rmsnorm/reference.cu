#include <cuda_bf16.h>

// One thread for each row.
__global__ void rmsnorm_plain(__nv_bfloat16 *y, const __nv_bfloat16 *x, const __nv_bfloat16 *weight,
                              int rows, float epsilon) {
    const int cols = KF_x_DIM1;
    const size_t row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows)
        return;
    x += row * cols;
    y += row * cols;

    double squares = 0;
    for (int col = 0; col < cols; col++)
        squares += double(__bfloat162float(x[col])) * __bfloat162float(x[col]);
    const float factor = 1 / sqrt(squares / cols + epsilon);
    for (int col = 0; col < cols; col++)
        y[col] =
            __float2bfloat16(__bfloat162float(x[col]) * factor * __bfloat162float(weight[col]));
}
