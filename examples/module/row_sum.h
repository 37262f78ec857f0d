#ifndef ROW_SUM_H
#define ROW_SUM_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* row_sum.cu, the only source that the params reach. */
cudaError_t row_sum_occupancy(int *blocks_per_sm);
void row_sum_launch(float *y, const float *x, int64_t rows, int64_t columns, int blocks,
                    cudaStream_t stream);

/* plan.c */
int plan_blocks(int64_t rows, int resident_blocks, int waves);

#ifdef __cplusplus
}
#endif

#endif
