/* What the rest of the library may ask of a sweep, beyond the public API. */
#ifndef FARM_SWEEP_SWEEP_H
#define FARM_SWEEP_SWEEP_H

#include "base/error.h"
#include "kfarm.h"

/* A sweep also builds the reference kernel of each problem that it has a point of, ahead of the
 * configs and outside its counts. This waits for one, like kfarm_sweep_result. The result's
 * `point` is the one to give spec_reference_shape. */
kfarm_status sweep_reference(kfarm_sweep *sweep, size_t problem, const char *arch,
                             int64_t timeout_ms, kfarm_result *result);

#endif
