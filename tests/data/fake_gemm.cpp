// Stands in for the GEMM module on the fake GPU: small f32 problems, read by the real call.h.
// A candidate takes 10 us for each split and each block of its cluster, and cuBLAS 25 us. A swizzle
// of 2 loses a term, and cuBLAS has no kernel for a batch.
#include <cstdlib>
#include <dlfcn.h>

#include <cuda_runtime.h>
#define cudaGetLastError() cudaSuccess
#include "call.h"

struct Job {
    const Gemm *gemm;
    double us;
    int lost_terms;
};

static float &at(const Matrix &matrix, int batch, int64_t row, int64_t column) {
    int64_t index =
        matrix.row_major ? row * matrix.leading() + column : column * matrix.leading() + row;
    return static_cast<float *>(matrix.data)[batch * matrix.size() + index];
}

static int work(const void *data, double *us) {
    const Job *job = static_cast<const Job *>(data);
    const Gemm &gemm = *job->gemm;
    for (int64_t i = 0; i < gemm.batch * gemm.d.size(); i++) {
        int64_t batch = i / gemm.d.size(), row = i / gemm.d.columns % gemm.d.rows;
        int64_t column = i % gemm.d.columns;
        float sum = 0, c = gemm.c.data ? at(gemm.c, batch, row, column) : 0;
        for (int64_t k = job->lost_terms; k < gemm.a.columns; k++)
            sum += at(gemm.a, batch, row, k) * at(gemm.b, batch, k, column);
        at(gemm.d, batch, row, column) = gemm.alpha * sum + gemm.beta * c;
    }
    *us = job->us;
    return 0;
}

static int queue(const kfarm_call *call, const Gemm &given, double us, int lost_terms) {
    static Gemm gemm;
    gemm = given;
    Job job = {&gemm, us, lost_terms};
    void *fake_queue = dlsym(dlopen(std::getenv("KFARM_DRIVER"), RTLD_NOW), "fake_queue");
    return reinterpret_cast<int (*)(void *, decltype(&work), const void *, size_t)>(fake_queue)(
        call->stream, work, &job, sizeof job);
}

KFARM_ENTRY int gemm_reference(const kfarm_call *call) {
    return queue(call, read_gemm(call), 1, 0);
}

KFARM_ENTRY int gemm(const kfarm_call *call) {
    Gemm problem = read_gemm(call);
    if (scalar<int32_t>(call, "cublas"))
        return problem.batch > 1 ? refuse(call, KFARM_ENTRY_UNSUPPORTED, "cuBLAS", "no kernel")
                                 : queue(call, problem, 25, 0);
    return queue(call, scalar<int32_t>(call, "transposed") ? problem.transposed() : problem,
                 10.0 * GEMM_CLUSTER_M * scalar<int32_t>(call, "splits"),
                 scalar<int32_t>(call, "swizzle") == 2);
}
