#include <kfarm_entry.h>

__global__ void row_sum_plain(float *y, const float *x, int64_t rows, int64_t columns) {
    int64_t row = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
    if (row >= rows)
        return;
    double sum = 0;
    for (int64_t column = 0; column < columns; column++)
        sum += x[row * columns + column];
    y[row] = static_cast<float>(sum);
}

KFARM_ENTRY int run_plain(const kfarm_call *call) {
    const kfarm_arg &y = call->args[0], &x = call->args[1];
    row_sum_plain<<<(x.shape[0] + 127) / 128, 128, 0, static_cast<cudaStream_t>(call->stream)>>>(
        static_cast<float *>(y.data), static_cast<const float *>(x.data), x.shape[0], x.shape[1]);
    return KFARM_ENTRY_OK;
}
