#include "worker/device/driver.h"

#include "base/dynlib.h"
#include "base/mem.h"

struct driver driver;

static const struct dynlib_symbol symbols[] = {
#define X(name, suffix, optional, ...) {#name #suffix, offsetof(struct driver, name), optional},
    DRIVER_FUNCTIONS(X)
#undef X
};

bool driver_load(struct error *error) {
    static bool loaded;
    if (loaded)
        return true;
    const char *path = getenv("KFARM_DRIVER");
    if (!dynlib_load(path && *path ? path : "libcuda.so.1", symbols, COUNT_OF(symbols), &driver,
                     error))
        return error_prefix(error, "no GPU: found no NVIDIA driver for CUDA 12 or later");
    int result = driver.cuInit(0);
    if (result)
        return error_set(error, ERROR_MACHINE, "no GPU: %s", driver_explain(result));
    loaded = true;
    return true;
}

const char *driver_explain(int result) {
    const char *text = NULL;
    driver.cuGetErrorString(result, &text);
    return text ? text : "the driver gave an error that it cannot name";
}
