#include "row_sum.h"

#include <cstdio>
#include <kfarm_entry.h>

static cudaError_t count_resident_blocks(int *blocks) {
    int device = 0, sm_count = 0, blocks_per_sm = 0;
    cudaError_t error = cudaGetDevice(&device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&sm_count, cudaDevAttrMultiProcessorCount, device);
    if (error == cudaSuccess)
        error = row_sum_occupancy(&blocks_per_sm);
    *blocks = sm_count * blocks_per_sm;
    return error;
}

KFARM_ENTRY int run(const kfarm_call *call) {
    const kfarm_arg &y = call->args[0], &x = call->args[1];
    int waves = *static_cast<const int32_t *>(call->args[2].data), resident_blocks;
    if (x.stride[1] != 1 || x.stride[0] != x.shape[1]) {
        std::snprintf(call->message, call->message_size, "x is not contiguous");
        return KFARM_ENTRY_UNSUPPORTED;
    }
    if (cudaError_t error = count_resident_blocks(&resident_blocks)) {
        std::snprintf(call->message, call->message_size, "%s", cudaGetErrorString(error));
        return KFARM_ENTRY_FAILED;
    }
    row_sum_launch(static_cast<float *>(y.data), static_cast<const float *>(x.data), x.shape[0],
                   x.shape[1], plan_blocks(x.shape[0], resident_blocks, waves),
                   static_cast<cudaStream_t>(call->stream));
    return KFARM_ENTRY_OK;
}
