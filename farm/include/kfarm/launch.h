/* Loads an artifact into the host's own CUDA context and launches it on the host's stream. It needs
 * the driver, and no farm, worker or compiler. Any thread may launch a kernel. See docs/api.md. */
#ifndef KFARM_LAUNCH_H
#define KFARM_LAUNCH_H

#include "spec.h"

typedef struct kfarm_kernel kfarm_kernel;

typedef struct kfarm_shape {
    size_t size;
    int64_t grid[3], block[3]; /* the grid counts blocks; an unused dimension is 1 */
    int64_t cluster[3];        /* all 0 for none */
    int64_t shared_bytes;      /* dynamic */
} kfarm_shape;

/* Its pointers live as long as the kernel. */
typedef struct kfarm_kernel_info {
    size_t size;
    const char *artifact, *symbol, *arch;
    void *context, *module, *function; /* a CUcontext, a CUmodule and a CUfunction */
    int64_t registers, static_shared_bytes, max_threads;
    int64_t load_us;
    /* The size of each parameter. Null if it is not known: before CUDA 12.4, or with `no_check`. */
    const size_t *param_bytes;
    size_t param_count;
} kfarm_kernel_info;

typedef struct kfarm_kernel_options {
    size_t size;
    const char *symbol; /* a result's `symbol`; null for the artifact's own */
    /* In place of this thread's current context, use the primary context of `device`: the one that
     * the CUDA runtime, PyTorch and CuPy use. */
    bool use_device;
    int device;
    /* Do not ask the driver for the parameters, which compute-sanitizer reports as an error. */
    bool no_check;
    /* Listeners, called on the thread that loads or launches. */
    void (*on_load)(void *user, const kfarm_kernel_info *kernel);
    void (*before_launch)(void *user, const kfarm_kernel_info *kernel, const kfarm_shape *shape,
                          void *stream);
    void (*after_launch)(void *user, const kfarm_kernel_info *kernel, const kfarm_shape *shape,
                         void *stream);
    void *user;
} kfarm_kernel_options;

/* Works out the spec's `grid`, `block`, `cluster` and `shared` at a point. */
KFARM_API kfarm_status kfarm_spec_shape(const kfarm_spec *spec, size_t point, kfarm_shape *shape);

/* Reads the file as data and verifies its checksum. The kernel does not need the file afterwards.
 * `options` may be null, and is copied. */
KFARM_API kfarm_status kfarm_kernel_load(const char *artifact, const kfarm_kernel_options *options,
                                         kfarm_kernel **kernel);
KFARM_API kfarm_status kfarm_kernel_describe(const kfarm_kernel *kernel, kfarm_kernel_info *info);
/* Queues one launch and returns. `stream` is a CUstream or cudaStream_t of the kernel's context, or
 * null for its default stream. `args` points to each parameter's value, as for cuLaunchKernel.
 * It opts in to large shared memory and clusters as needed, leaves the thread's current context as
 * it was, and may be captured in a CUDA graph. A grid with no blocks launches nothing. */
KFARM_API kfarm_status kfarm_kernel_launch(kfarm_kernel *kernel, const kfarm_shape *shape,
                                           void *stream, void **args, size_t arg_count);
/* Call it before the context is destroyed, and after the last replay of a graph that holds it. */
KFARM_API void kfarm_kernel_free(kfarm_kernel *kernel);

#endif
