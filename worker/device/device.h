/* What the rest of the worker sees of the GPU. KFARM_DRIVER and KFARM_NVML name other libraries
 * than the system's. */
#ifndef WORKER_DEVICE_DEVICE_H
#define WORKER_DEVICE_DEVICE_H

#include "protocol/device.h"
#include "worker/common/handler.h"

/* For DEVICE_INFO, DEVICE_PREPARE, DEVICE_CHECK and DEVICE_TIME. */
handler_fn device_handle_info, device_handle_prepare, device_handle_check, device_handle_time;

/* Makes this worker's context if it has none, loads the image and finds the kernel in it. An
 * `arch` that the GPU cannot run passes without being loaded. Fails as ERROR_MACHINE with no
 * driver or GPU, and as ERROR_FAILED when the driver refuses the image. */
bool device_load_check(int device, struct bytes image, const char *symbol, const char *arch,
                       struct error *error);

/* The worker's main passes `kfarm-worker --keep-clocks BUS_ID MHZ` here first, and exits with the
 * result. See clocks.h. */
#define DEVICE_KEEPER_FLAG "--keep-clocks"
int device_keep_clocks(const char *bus_id, const char *mhz);

#endif
