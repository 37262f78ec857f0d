/* A complete autotuner: finds the best config for a size, tuning on first use, then launches it on
 * this program's own buffers and stream.
 *
 *     cc autotuner.c $(pkg-config --cflags --libs kfarm) -I/usr/local/cuda/include -lcuda
 *     ./a.out 4194304
 */
#include <cuda.h>
#include <kfarm.h>
#include <stdio.h>
#include <stdlib.h>

/* The source could as well be a file, named by "source" alone. */
static const char SPEC[] =
    "{\"source\": \"twice.cu\", \"kernel\": \"twice\","
    " \"code\": \""
    "__global__ void twice(float *y, const float *x, int n) {\\n"
    "    for (int item = 0; item < ITEMS; item++) {\\n"
    "        int i = (blockIdx.x * ITEMS + item) * BLOCK + threadIdx.x;\\n"
    "        if (i < n) y[i] = 2 * x[i];\\n"
    "    }\\n"
    "}\\n"
    "__global__ void reference(float *y, const float *x, int n) {\\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\\n"
    "    if (i < n) y[i] = x[i] + x[i];\\n"
    "}\\n\","
    " \"problems\": {\"n\": [%d]},"
    " \"params\": {\"BLOCK\": [64, 128, 256, 512], \"ITEMS\": [1, 2, 4, 8]},"
    " \"args\": [{\"name\": \"y\", \"dtype\": \"f32\", \"shape\": [\"n\"], \"role\": \"out\"},"
    "            {\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [\"n\"]},"
    "            {\"name\": \"n\", \"dtype\": \"i32\", \"value\": \"n\"}],"
    " \"grid\": [\"(n - 1) // (BLOCK * ITEMS) + 1\"], \"block\": [\"BLOCK\"],"
    " \"reference\": {\"kernel\": \"reference\", \"grid\": [\"(n + 255) // 256\"],"
    "                 \"block\": [256]}}";

enum { LARGEST_SIZE = 1 << 28 };

struct problem {
    int n;
    kfarm_spec *spec;
};

static void check(kfarm_status status) {
    if (status != KFARM_OK) {
        fprintf(stderr, "autotuner: %s\n", kfarm_last_error());
        exit((int)status);
    }
}

static void check_cuda(CUresult result) {
    if (result != CUDA_SUCCESS) {
        const char *text = "an unknown error";
        cuGetErrorString(result, &text);
        fprintf(stderr, "autotuner: %s\n", text);
        exit(KFARM_ERROR_MACHINE);
    }
}

/* Prunes, before compiling, each config whose one block is far more than the problem needs. */
static bool keep(void *user, size_t point) {
    const struct problem *problem = user;
    kfarm_value config[2];
    kfarm_spec_config(problem->spec, point, config, 2);
    return config[0].integer * config[1].integer <= 2 * problem->n + 64;
}

/* Returns the winner's kernel, loaded into the current context, and its launch shape. */
static kfarm_kernel *best_kernel(kfarm_farm *farm, struct problem *problem, kfarm_shape *shape) {
    kfarm_tuning *tuning;
    kfarm_tuning_options options = {.size = sizeof options, .keep = keep, .user = problem};
    check(kfarm_tuning_create(farm, problem->spec, &options, &tuning));
    check(kfarm_tuning_recall(tuning, true));

    size_t winner;
    kfarm_result result = {.size = sizeof result};
    kfarm_timing timing = {.size = sizeof timing};
    kfarm_tuning_summary summary = {.size = sizeof summary};
    check(kfarm_tuning_winner(tuning, 0, &winner));
    check(kfarm_tuning_result(tuning, winner, &result, &timing));
    check(kfarm_tuning_summarize(tuning, &summary));
    char *config = kfarm_spec_describe(problem->spec, result.point);
    printf("%zu configs timed; the best is %s at %.2f us\n", summary.timed, config, timing.time_us);
    kfarm_free(config);

    kfarm_kernel *kernel;
    kfarm_kernel_options load = {.size = sizeof load, .symbol = result.symbol};
    check(kfarm_kernel_load(result.artifact, &load, &kernel));
    check(kfarm_spec_shape(problem->spec, result.point, shape));
    kfarm_tuning_free(tuning);
    return kernel;
}

/* Runs the kernel on data of this program's, and counts the wrong elements. */
static int run(kfarm_kernel *kernel, const kfarm_shape *shape, int n) {
    size_t bytes = n * sizeof(float);
    float *data;
    CUdeviceptr y, x;
    CUstream stream;
    check_cuda(cuMemHostAlloc((void **)&data, bytes, 0));
    check_cuda(cuMemAlloc(&y, bytes));
    check_cuda(cuMemAlloc(&x, bytes));
    check_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < n; i++)
        data[i] = (float)(i % 1000);

    void *args[] = {&y, &x, &n};
    check_cuda(cuMemcpyHtoDAsync(x, data, bytes, stream));
    check(kfarm_kernel_launch(kernel, shape, stream, args, 3));
    check_cuda(cuMemcpyDtoHAsync(data, y, bytes, stream));
    check_cuda(cuStreamSynchronize(stream));

    int wrong = 0;
    for (int i = 0; i < n; i++)
        wrong += data[i] != (float)(2 * (i % 1000));
    cuStreamDestroy(stream);
    cuMemFree(x);
    cuMemFree(y);
    cuMemFreeHost(data);
    return wrong;
}

int main(int argc, char **argv) {
    char *end = NULL;
    long n = argc == 2 ? strtol(argv[1], &end, 10) : 0;
    if (n < 1 || n > LARGEST_SIZE || *end) {
        fprintf(stderr, "usage: autotuner SIZE, from 1 to %d\n", LARGEST_SIZE);
        return KFARM_ERROR_INPUT;
    }
    CUdevice device;
    CUcontext context;
    check_cuda(cuInit(0));
    check_cuda(cuDeviceGet(&device, 0));
    check_cuda(cuDevicePrimaryCtxRetain(&context, device));
    check_cuda(cuCtxSetCurrent(context));

    char json[sizeof SPEC + 16];
    struct problem problem = {.n = (int)n};
    snprintf(json, sizeof json, SPEC, problem.n);
    check(kfarm_spec_parse(json, NULL, NULL, &problem.spec));

    kfarm_farm *farm;
    kfarm_shape shape = {.size = sizeof shape};
    check(kfarm_create(NULL, &farm));
    kfarm_kernel *kernel = best_kernel(farm, &problem, &shape);
    kfarm_destroy(farm); /* a loaded kernel needs neither the farm nor the spec */
    kfarm_spec_free(problem.spec);

    int wrong = run(kernel, &shape, problem.n);
    printf("%d of %d elements are wrong\n", wrong, problem.n);
    kfarm_kernel_free(kernel);
    cuDevicePrimaryCtxRelease(device);
    return wrong != 0;
}
