// Kernels for test_device.py. They are built as one binary, and launched by name.

extern "C" __global__ void idle(void *) {}

#define STORE(bytes, type)                                                                         \
    extern "C" __global__ void store##bytes(type *y, type value) {                                 \
        *y = value;                                                                                \
    }
STORE(1, unsigned char)
STORE(2, unsigned short)
STORE(4, unsigned)
STORE(8, unsigned long long)

extern "C" __global__ void gather(float *y, const float *x, int row_stride, int column_stride) {
    int i = threadIdx.x;
    if (i < 15)
        y[i] = x[i / 5 * row_stride + i % 5 * column_stride];
}

extern "C" __global__ void misalignment(unsigned *y, unsigned long long modulus) {
    if (threadIdx.x == 0)
        *y = (unsigned long long)y % modulus;
}

namespace outer::inner {
__constant__ float table[8];
}
__constant__ float gain;
__device__ float last;

extern "C" __global__ void use_variables(float *y) {
    y[threadIdx.x] = outer::inner::table[threadIdx.x] * gain;
    if (threadIdx.x == 7)
        last = y[7];
}

extern "C" __global__ void use_shared(int *y, int dynamic_bytes) {
    __shared__ volatile char fixed[32768];
    extern __shared__ volatile char dynamic[];
    fixed[threadIdx.x * 256] = 1;
    dynamic[dynamic_bytes - 1] = 2;
    __syncthreads();
    *y = fixed[256] + dynamic[dynamic_bytes - 1];
}

extern "C" __global__ void cluster_size(unsigned *y) {
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(y[blockIdx.x]));
#endif
}

static __device__ void sum_columns(float *y, const float *x, int first, int step, int count) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < 4096; i += gridDim.x * blockDim.x) {
        float sum = 0;
        for (int k = 0; k < count; k++)
            sum += x[(first + k * step) * 4096 + i];
        y[i] = sum;
    }
}

extern "C" __global__ void sum_forward(float *y, const float *x) {
    sum_columns(y, x, 0, 1, 4096);
}

extern "C" __global__ void sum_backward(float *y, const float *x) {
    sum_columns(y, x, 4095, -1, 4096);
}

extern "C" __global__ void sum_short(float *y, const float *x) {
    sum_columns(y, x, 0, 1, 4095);
}
