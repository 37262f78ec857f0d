/* The host's CUDA context, in which a kernel or a module is loaded. */
#ifndef FARM_LAUNCH_CONTEXT_H
#define FARM_LAUNCH_CONTEXT_H

#include "driver/driver.h"

/* Loads the driver, and finds the current context or retains a device's primary one. In that case
 * `held` is set to the device, for the caller to release. */
bool context_find(bool use_device, int ordinal, void **context, int *held, struct error *error);

/* Makes the context current, and returns the one to give context_leave. */
static inline void *context_enter(void *context) {
    void *previous = NULL;
    driver.cuCtxGetCurrent(&previous);
    if (previous != context)
        driver.cuCtxSetCurrent(context);
    return previous;
}

static inline void context_leave(void *context, void *previous) {
    if (previous != context)
        driver.cuCtxSetCurrent(previous);
}

#endif
