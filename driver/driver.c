#include "driver/driver.h"

#include <pthread.h>

#include "base/buf.h"
#include "base/dynlib.h"
#include "base/mem.h"

struct driver driver;

static const struct dynlib_symbol symbols[] = {
#define X(name, suffix, optional, ...) {#name #suffix, offsetof(struct driver, name), optional},
    DRIVER_FUNCTIONS(X)
#undef X
};

static bool start(struct error *error) {
    const char *path = getenv("KFARM_DRIVER");
    if (!dynlib_load(path && *path ? path : "libcuda.so.1", symbols, COUNT_OF(symbols), &driver,
                     error))
        return error_prefix(error, "no GPU: found no NVIDIA driver for CUDA 12 or later");
    int result = driver.cuInit(0);
    return !result || error_set(error, ERROR_MACHINE, "no GPU: %s", driver_explain(result));
}

bool driver_load(struct error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    bool ok = loaded = loaded || start(error);
    pthread_mutex_unlock(&lock);
    return ok;
}

int driver_load_function(const void *image, size_t size, const char *symbol, void **module,
                         void **function) {
    /* The driver reads ELF headers in place, so the image must be aligned. */
    struct buf copy = {0};
    buf_append(&copy, image, size);
    int result = driver.cuModuleLoadData(module, buf_text(&copy));
    if (!result) {
        result = driver.cuModuleGetFunction(function, *module, symbol);
        if (result)
            driver.cuModuleUnload(*module);
    }
    buf_free(&copy);
    return result;
}

const char *driver_explain(int result) {
    const char *text = NULL;
    driver.cuGetErrorString(result, &text);
    return text ? text : "the driver gave an error that it cannot name";
}
