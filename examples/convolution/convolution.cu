// A 2-D convolution with its filter in constant memory and every loop unrolled. The input has a
// border, so it is larger than the output by the filter's size less one.
//
// The space has twins: PAD changes nothing unless the tile is STAGED in shared memory and a warp
// spans two of its rows.

constexpr int threads = BLOCK_X * BLOCK_Y;
constexpr int taps = KF_filter_DIM0;
constexpr int width = KF_y_DIM1;
constexpr int input_width = KF_x_DIM1;

#if STAGED
constexpr int tile_width = BLOCK_X * OUTPUTS_X + taps - 1;
constexpr int tile_height = BLOCK_Y * OUTPUTS_Y + taps - 1;
#if PAD && BLOCK_X % 32 != 0
// Each row of threads starts at the bank where the one before it ended.
constexpr int tile_pitch = tile_width + ((BLOCK_X - tile_width) & 31);
#else
constexpr int tile_pitch = tile_width;
#endif
#endif

__constant__ float filter[taps][taps];

__global__ void __launch_bounds__(threads)
    convolution(float *__restrict__ y, const float *__restrict__ x) {
    const int left = blockIdx.x * BLOCK_X * OUTPUTS_X;
    const int top = blockIdx.y * BLOCK_Y * OUTPUTS_Y;
    x += top * input_width + left;
    y += (top + threadIdx.y) * width + left + threadIdx.x;

#if STAGED
    __shared__ float tile[tile_height * tile_pitch];
    for (int row = threadIdx.y; row < tile_height; row += BLOCK_Y)
        for (int col = threadIdx.x; col < tile_width; col += BLOCK_X)
            tile[row * tile_pitch + col] = x[row * input_width + col];
    __syncthreads();
    constexpr int pitch = tile_pitch;
    const float *window = tile + threadIdx.y * pitch + threadIdx.x;
#else
    constexpr int pitch = input_width;
    const float *window = x + threadIdx.y * pitch + threadIdx.x;
#endif

    float sums[OUTPUTS_Y][OUTPUTS_X] = {};
#pragma unroll
    for (int dy = 0; dy < taps; dy++)
#pragma unroll
        for (int dx = 0; dx < taps; dx++)
#pragma unroll
            for (int j = 0; j < OUTPUTS_Y; j++)
#pragma unroll
                for (int i = 0; i < OUTPUTS_X; i++)
                    sums[j][i] +=
                        window[(j * BLOCK_Y + dy) * pitch + i * BLOCK_X + dx] * filter[dy][dx];

#pragma unroll
    for (int j = 0; j < OUTPUTS_Y; j++)
#pragma unroll
        for (int i = 0; i < OUTPUTS_X; i++)
            y[j * BLOCK_Y * width + i * BLOCK_X] = sums[j][i];
}
