// y = alpha * x. Every param is a template argument, and there are no headers to parse.

template <typename T, int WIDTH> struct alignas(WIDTH * sizeof(T)) Pack { T values[WIDTH]; };

// Each thread moves PACKS packs of WIDTH elements. A block's packs lie side by side, or a whole
// grid apart if SPREAD.
template <int BLOCK, int WIDTH, int PACKS, int SPREAD, typename T>
__global__ void __launch_bounds__(BLOCK)
    scale(T *__restrict__ y, const T *__restrict__ x, T alpha, int n) {
    const int whole = n / WIDTH;
    const int first = blockIdx.x * BLOCK * (SPREAD ? 1 : PACKS) + threadIdx.x;
    const int step = BLOCK * (SPREAD ? gridDim.x : 1);

#pragma unroll
    for (int p = 0; p < PACKS; p++) {
        const int at = first + p * step;
        if (at < whole) {
            Pack<T, WIDTH> pack = reinterpret_cast<const Pack<T, WIDTH> *>(x)[at];
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                pack.values[i] *= alpha;
            reinterpret_cast<Pack<T, WIDTH> *>(y)[at] = pack;
        }
    }

    const int rest = whole * WIDTH + threadIdx.x;
    if (blockIdx.x == 0 && rest < n)
        y[rest] = alpha * x[rest];
}
