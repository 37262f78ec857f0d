// A module whose time and misdeeds a test chooses: as C for the fake driver, or as CUDA for a GPU.
//
// Its entries take (f32 y[n], f32 x[n], i32 does, i32 us), and set y = 2x, or with ADDS, y += x.
// `run` does one of `enum deed` and takes `us` microseconds, times the macro SLOWER. `plain` is a
// reference, and appends its `us` to the file that KFARM_FAKE_LOG names.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kfarm_entry.h"

#ifndef ADDS
#define ADDS 0
#endif
#ifndef SLOWER
#define SLOWER 1
#endif

enum deed {
    RIGHT,
    STAGED,    // right, by way of two workspaces
    MANY,      // right, after 100 other launches
    PRINTS,    // right, and prints more than a pipe holds
    DAWDLES,   // right, after 3 ms on the host
    OFF,       // the last element is 1 too high
    OVERRUN,   // also writes y[n]
    SPILLS,    // writes past its workspace
    TRUSTS,    // expects its workspace to hold what its first call left there
    NOTHING,   // queues no work
    ELSEWHERE, // works on a stream of its own
    SMUGGLES,  // works there into its own memory, and copies that on the right one
    DEFAULTS,  // works on the default stream
    WAITS,     // synchronizes
    ALLOCATES, // allocates on every call
    GROWS,     // asks for more workspace on every call
    GREEDY,    // asks for more workspace than there is
    DECLINES,
    FAILS,
    BOTCHES, // returns OK after a launch that is refused
    CRASHES,
    EXITS,
    THROWS, // aborts, as C
    HANGS,  // on the host
    FAULTS
};

struct job {
    float *to;
    const float *from;
    int n, us;
    float scale, keep, error; // to = keep * to + scale * from, and `error` is added to the last
};

#ifdef __CUDACC__
__device__
#endif
    static void
    element(const struct job *job, int i) {
    float kept = job->keep != 0 ? job->to[i] : 0;
    job->to[i] = kept + job->scale * job->from[i] + (i == job->n - 1 ? job->error : 0);
}

#ifdef __CUDACC__
static __device__ unsigned long long now_ns() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void work(struct job job) {
    unsigned long long end = now_ns() + 1000ULL * job.us;
    for (int i = threadIdx.x; i < job.n; i += blockDim.x)
        element(&job, i);
    while (now_ns() < end) {
    }
}

static void queue(void *stream, struct job job, int threads) {
    work<<<1, threads, 0, (cudaStream_t)stream>>>(job);
}

static void *own_stream(void) {
    static cudaStream_t stream;
    if (!stream)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    return stream;
}

static float *allocate(size_t bytes) {
    float *memory = NULL;
    cudaMalloc(&memory, bytes);
    return memory;
}

static void await(void *stream) {
    cudaStreamSynchronize((cudaStream_t)stream);
}
#else
#include <dlfcn.h>

#define FAKE(name, ...)                                                                            \
    ((int (*)(__VA_ARGS__))dlsym(dlopen(getenv("KFARM_DRIVER"), RTLD_NOW), #name))

static const char *last_error;

KFARM_ENTRY const char *kfarm_entry_error(void) {
    const char *error = last_error;
    last_error = NULL;
    return error;
}

static int work(const void *data, double *us) {
    const struct job *job = data;
    *us = job->us;
    for (int i = 0; i < job->n && (uintptr_t)job->to > 4096; i++)
        element(job, i);
    return (uintptr_t)job->to > 4096 ? 0 : 700;
}

static void queue(void *stream, struct job job, int threads) {
    if (threads > 1024)
        last_error = "invalid configuration argument";
    else
        FAKE(fake_queue, void *, void *, void *, size_t)(stream, work, &job, sizeof job);
}

static void *own_stream(void) {
    return &last_error;
}

static float *allocate(size_t bytes) {
    float *memory = NULL;
    FAKE(cuMemAlloc_v2, float **, size_t)(&memory, bytes);
    return memory;
}

static void await(void *stream) {
    FAKE(cuStreamSynchronize, void *)(stream);
}
#endif

static struct job job_of(const kfarm_call *call) {
    struct job job = {(float *)call->args[0].data, (const float *)call->args[1].data};
    job.n = (int)call->args[0].shape[0];
    job.us = SLOWER * *(const int *)call->args[3].data;
    job.scale = ADDS ? 1 : 2;
    job.keep = ADDS;
    return job;
}

// Queues a copy of the job's input, and gives the job that in its place.
static void stage(void *stream, struct job *job, float *memory, int n) {
    struct job copy = {memory, job->from, n, 0, 1};
    queue(stream, copy, 64);
    job->from = memory;
}

static float *workspace(const kfarm_call *call, size_t floats) {
    return (float *)call->workspace(call, floats * sizeof(float));
}

static int say(const kfarm_call *call, int result, const char *message) {
    snprintf(call->message, call->message_size, "%s", message);
    return result;
}

static void misbehave_on_the_host(int does) {
    for (int i = 0; does == PRINTS && i < 1000; i++)
        printf("%100d\n", i);
    if (does == DAWDLES)
        usleep(3000);
    if (does == CRASHES)
        *(volatile int *)8 = 0;
    if (does == EXITS)
        exit(0);
    while (does == HANGS)
        pause();
#ifdef __cplusplus
    if (does == THROWS)
        throw does;
#endif
    if (does == THROWS)
        abort();
}

KFARM_ENTRY int run(const kfarm_call *call) {
    static float *own;
    static int calls[FAULTS + 1];
    int does = *(const int *)call->args[2].data, earlier = calls[does]++;
    struct job job = job_of(call), idle = job;
    idle.n = idle.us = 0;
    if (!own) { // all that a first call may do
        own = allocate(1 << 20);
        await(own_stream());
    }
    misbehave_on_the_host(does);
    if (does == DECLINES)
        return say(call, KFARM_ENTRY_UNSUPPORTED, "n is too small for this tile");
    if (does == FAILS || does == BOTCHES)
        queue(call->stream, idle, 4096);
    if (does == FAILS)
        return say(call, KFARM_ENTRY_FAILED, "the plan could not be made");
    if ((does == GROWS && !workspace(call, 1 + earlier)) ||
        (does == GREEDY && !workspace(call, (size_t)1 << 50)))
        return KFARM_ENTRY_FAILED;
    for (int i = 0; does == STAGED && i < 2; i++)
        stage(call->stream, &job, workspace(call, job.n), job.n);
    if (does == SPILLS)
        stage(call->stream, &job, workspace(call, job.n - 1), job.n);
    if (does == TRUSTS)
        stage(call->stream, &job, workspace(call, job.n), earlier ? 0 : job.n);
    if (does == SMUGGLES) {
        stage(own_stream(), &job, own, job.n);
        usleep(2000);
    }
    for (int i = 0; does == MANY && i < 100; i++)
        queue(call->stream, idle, 64);
    if (does == ALLOCATES)
        allocate(256);
    job.n += does == OVERRUN;
    job.error = does == OFF;
    job.to = does == FAULTS ? (float *)256 : job.to;
    if (does != NOTHING)
        queue(does == ELSEWHERE ? own_stream() : does == DEFAULTS ? NULL : call->stream, job, 64);
    if (does == WAITS)
        await(call->stream);
    return KFARM_ENTRY_OK;
}

KFARM_ENTRY int plain(const kfarm_call *call) {
    FILE *log = getenv("KFARM_FAKE_LOG") ? fopen(getenv("KFARM_FAKE_LOG"), "a") : NULL;
    if (log) {
        fprintf(log, "reference %d\n", *(const int *)call->args[3].data);
        fclose(log);
    }
    queue(own_stream(), job_of(call), 64);
    return KFARM_ENTRY_OK;
}
