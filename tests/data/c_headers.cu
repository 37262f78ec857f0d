// Uses each of kfarm's C headers. BEFORE and AFTER name a toolkit header to include around them.
#ifdef BEFORE
#include BEFORE
#endif
#include <algorithm>
#include <assert.h>
#include <cassert>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <cuda.h>
#include <cuda_runtime.h>
#include <initializer_list>
#include <new>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#ifdef AFTER
#include AFTER
#endif

// Sources written for plain NVRTC bring their own.
typedef unsigned int uint32_t;
typedef long long int64_t;

using namespace std;

static_assert(sizeof(std::int16_t) == 2 && sizeof(uintptr_t) == sizeof(void *), "");
static_assert(INT32_MAX == 2147483647 && UINT64_C(1) << 63 > INT64_MAX && CHAR_BIT == 8, "");
static_assert(1 + FLT_EPSILON > 1 && 1 + FLT_EPSILON / 2 == 1 && 1 + DBL_EPSILON / 2 == 1, "");
static_assert(std::max(2, 3) == 3 && std::clamp(9, 1, 4) == 4, "");
static_assert(sizeof(std::sqrt(2)) == 8 && sizeof(std::sqrt(2.f)) == 4, "");

__global__ void k(float *x, int i) {
    assert(x != NULL);
    std::swap(x[0], x[1]);
    std::memcpy(x, x + 8, offsetof(float2, y));
    x[2] = sqrt(x[2]) + std::pow(x[3], 2.0) + std::fabs(i) + min(i, 2) + std::min({i, 4, 5});
    x[3] = std::isnan(x[3]) ? HUGE_VALF : std::expf(x[3]) * M_PI + FLT_MAX;
    x[4] = i ? -INFINITY : NAN;
    std::printf("%" PRId64 "\n", int64_t{i});
}
