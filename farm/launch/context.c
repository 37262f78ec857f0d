#include "farm/launch/context.h"

bool context_find(bool use_device, int ordinal, void **context, int *held, struct error *error) {
    if (!driver_load(error))
        return false;
    if (!use_device)
        return (!driver.cuCtxGetCurrent(context) && *context) ||
               error_set(error, ERROR_INPUT,
                         "no CUDA context is current on this thread: make one current, as "
                         "cudaSetDevice does, or set use_device");
    int count = 0, device;
    driver.cuDeviceGetCount(&count);
    if (ordinal < 0 || ordinal >= count || driver.cuDeviceGet(&device, ordinal))
        return error_set(error, ERROR_INPUT, "there is no device %d: this machine has %d", ordinal,
                         count);
    int result = driver.cuDevicePrimaryCtxRetain(context, device);
    if (result)
        return error_set(error, ERROR_MACHINE, "cannot use device %d: %s", ordinal,
                         driver_explain(result));
    *held = device;
    return true;
}
