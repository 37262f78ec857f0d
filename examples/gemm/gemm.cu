// c = a * b on tensor cores. All three are row-major; a and b are half precision, c is single.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

constexpr int side = 16; // of a fragment
constexpr int threads = 32 * WARPS_M * WARPS_N;
constexpr int fragments_m = TILE_M / WARPS_M / side;
constexpr int fragments_n = TILE_N / WARPS_N / side;
// SKEW extra elements in each row of a tile spread a fragment's rows over the banks.
constexpr int a_pitch = TILE_K + SKEW;
constexpr int b_pitch = TILE_N + SKEW;

// The whole block copies a tile into shared memory, 16 bytes at a time.
template <int ROWS, int COLS, int PITCH>
__device__ void stage(half *to, const half *from, int stride) {
    constexpr int packs_in_row = COLS / 8;
#pragma unroll
    for (int first = 0; first < ROWS * packs_in_row; first += threads) {
        const int pack = first + threadIdx.x;
        const int row = pack / packs_in_row, col = pack % packs_in_row * 8;
        if (row < ROWS)
            *reinterpret_cast<int4 *>(to + row * PITCH + col) =
                *reinterpret_cast<const int4 *>(from + size_t(row) * stride + col);
    }
}

__global__ void __launch_bounds__(threads) gemm(float *__restrict__ c, const half *__restrict__ a,
                                                const half *__restrict__ b, int n, int k) {
    __shared__ __align__(32) half a_tile[TILE_M * a_pitch];
    __shared__ __align__(32) half b_tile[TILE_K * b_pitch];
    const size_t top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N;
    const int warp = threadIdx.x / 32;
    const int warp_top = warp / WARPS_N * fragments_m * side;
    const int warp_left = warp % WARPS_N * fragments_n * side;

    wmma::fragment<wmma::accumulator, side, side, side, float> sums[fragments_m][fragments_n];
#pragma unroll
    for (int i = 0; i < fragments_m; i++)
#pragma unroll
        for (int j = 0; j < fragments_n; j++)
            wmma::fill_fragment(sums[i][j], 0.0f);

    for (int depth = 0; depth < k; depth += TILE_K) {
        stage<TILE_M, TILE_K, a_pitch>(a_tile, a + top * k + depth, k);
        stage<TILE_K, TILE_N, b_pitch>(b_tile, b + size_t(depth) * n + left, n);
        __syncthreads();
#pragma unroll
        for (int step = 0; step < TILE_K; step += side) {
            wmma::fragment<wmma::matrix_a, side, side, side, half, wmma::row_major> a_part;
            wmma::fragment<wmma::matrix_b, side, side, side, half, wmma::row_major>
                b_parts[fragments_n];
#pragma unroll
            for (int j = 0; j < fragments_n; j++)
                wmma::load_matrix_sync(b_parts[j], b_tile + step * b_pitch + warp_left + j * side,
                                       b_pitch);
#pragma unroll
            for (int i = 0; i < fragments_m; i++) {
                wmma::load_matrix_sync(a_part, a_tile + (warp_top + i * side) * a_pitch + step,
                                       a_pitch);
#pragma unroll
                for (int j = 0; j < fragments_n; j++)
                    wmma::mma_sync(sums[i][j], a_part, b_parts[j], sums[i][j]);
            }
        }
        __syncthreads();
    }

    c += (top + warp_top) * n + left + warp_left;
#pragma unroll
    for (int i = 0; i < fragments_m; i++)
#pragma unroll
        for (int j = 0; j < fragments_n; j++)
            wmma::store_matrix_sync(c + size_t(i) * side * n + j * side, sums[i][j], n,
                                    wmma::mem_row_major);
}
