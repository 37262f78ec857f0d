// y = x / sqrt(mean(x * x) + epsilon) * weight along each row, with CUB's block primitives.
// CUB has template parameters named BLOCK_THREADS too, so -DBLOCK_THREADS=128 would not compile.
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_store.cuh>
#include <cuda_bf16.h>

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

// CUB vectorizes built-in types only, so elements travel as their bits.
using Bits = unsigned short;
using Load = cub::BlockLoad<Bits, BLOCK_THREADS, ITEMS, cub::PASTE(BLOCK_LOAD_, LAYOUT)>;
using Store = cub::BlockStore<Bits, BLOCK_THREADS, ITEMS, cub::PASTE(BLOCK_STORE_, LAYOUT)>;
using Reduce = cub::BlockReduce<float, BLOCK_THREADS, cub::PASTE(BLOCK_REDUCE_, REDUCTION)>;

// The row's length comes from the tensor's metadata, so other row counts share the binary.
constexpr int cols = KF_x_DIM1;
constexpr int tile = BLOCK_THREADS * ITEMS;
static_assert(cols % tile == 0, "a row must be a whole number of tiles");

__device__ float widen(Bits bits) {
    return __bfloat162float(__ushort_as_bfloat16(bits));
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    rmsnorm(Bits *y, const Bits *x, const Bits *weight, int rows, float epsilon) {
    __shared__ union {
        Load::TempStorage load;
        Store::TempStorage store;
        Reduce::TempStorage reduce;
    } scratch;
    __shared__ float inverse_rms;
    Bits values[ITEMS], weights[ITEMS];

    const int end = min(rows, int(blockIdx.x + 1) * ROWS_PER_BLOCK);
#pragma unroll 1
    for (int row = blockIdx.x * ROWS_PER_BLOCK; row < end; row++) {
        const size_t start = size_t(row) * cols;
        float squares = 0;
#pragma unroll 1
        for (int col = 0; col < cols; col += tile) {
            Load(scratch.load).Load(x + start + col, values);
            __syncthreads();
            for (int i = 0; i < ITEMS; i++)
                squares += widen(values[i]) * widen(values[i]);
        }
        squares = Reduce(scratch.reduce).Sum(squares);
        if (threadIdx.x == 0)
            inverse_rms = rsqrtf(squares / cols + epsilon);
        __syncthreads();

        const float factor = inverse_rms;
#pragma unroll 1
        for (int col = 0; col < cols; col += tile) {
            Load(scratch.load).Load(x + start + col, values);
            __syncthreads();
            Load(scratch.load).Load(weight + col, weights);
            __syncthreads();
            for (int i = 0; i < ITEMS; i++)
                values[i] = __bfloat16_as_ushort(
                    __float2bfloat16(widen(values[i]) * factor * widen(weights[i])));
            Store(scratch.store).Store(y + start + col, values);
            __syncthreads();
        }
    }
}
