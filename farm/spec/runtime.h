/* A module's `runtime` params, which reach its entry as scalars. */
#ifndef FARM_SPEC_RUNTIME_H
#define FARM_SPEC_RUNTIME_H

#include "farm/spec/spec.h"

/* Gives the point's scalars the `reference_value` that they have with the runtime params of the
 * reference's own config. Where those would change a tensor, the reference cannot be shared, and
 * the launch is left as it is. */
void spec_share_reference(const kfarm_spec *spec, size_t point, struct arena *arena,
                          struct launch *launch);

#endif
