#include "farm/sweep/part.h"

/* A part is as yet a sweep like any other: the hints only save work. */
kfarm_status sweep_submit_part(kfarm_farm *farm, const kfarm_spec *spec,
                               const kfarm_sweep_options *options, const struct sweep_part *part,
                               kfarm_sweep **sweep) {
    (void)part;
    return kfarm_submit(farm, spec, options, sweep);
}
