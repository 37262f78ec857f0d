#include "farm/tune/peaks.h"

#include <math.h>

/* Operations per clock and multiprocessor, from NVIDIA's architecture papers. A multiply-add
 * counts as two. */
static const struct {
    int capability;
    int f64, f32, f16, i8, fp8;
    int shared_kib; /* for one block, from the CUDA programming guide */
} rates[] = {
    {70, 64, 128, 1024, 0, 0, 96},
    {75, 4, 128, 1024, 2048, 0, 64},
    {80, 64, 128, 2048, 4096, 0, 163},
    {86, 4, 256, 1024, 2048, 0, 99},
    {89, 4, 256, 1024, 2048, 2048, 99},
    {90, 128, 256, 4096, 8192, 8192, 227},
    {100, 128, 256, 8192, 16384, 16384, 227},
    {120, 4, 256, 1024, 2048, 2048, 99},
};

static double known(double number) {
    return number > 0 ? number : NAN;
}

double peak_gb_per_s(const struct device_info *device) {
    return known((double)device->memory_khz * (double)device->bus_bits * 2 / 8e6);
}

static int rate(size_t row, enum dtype dtype) {
    switch (dtype) {
    case DTYPE_F64:
        return rates[row].f64;
    case DTYPE_F32:
        return rates[row].f32;
    case DTYPE_F16:
    case DTYPE_BF16:
        return rates[row].f16;
    case DTYPE_I8:
    case DTYPE_U8:
        return rates[row].i8;
    case DTYPE_E4M3:
    case DTYPE_E5M2:
        return rates[row].fp8;
    default:
        return 0;
    }
}

double peak_tflop_per_s(const struct device_info *device, enum dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        if (rates[i].capability == device->major * 10 + device->minor)
            return known(rate(i, dtype) * (double)device->sm_count * (double)device->sm_khz / 1e9);
    return NAN;
}

bool peak_limits(long capability, struct device_info *device) {
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        if (rates[i].capability != capability)
            continue;
        *device = (struct device_info){.max_threads = 1024,
                                       .max_block = {1024, 1024, 64},
                                       .max_grid = {INT32_MAX, 65535, 65535},
                                       .max_shared_bytes = (int64_t)rates[i].shared_kib * 1024,
                                       .has_clusters = capability >= 90,
                                       .total_bytes = INT64_MAX};
        return true;
    }
    return false;
}
