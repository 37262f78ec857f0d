/* A sweep that is one part of a longer run, as when a search submits a few configs at a time. */
#ifndef FARM_SWEEP_PART_H
#define FARM_SWEEP_PART_H

#include "kfarm.h"

struct probe_policy;
struct twin_policy;

/* Zeroed, the sweep is the whole run. */
struct sweep_part {
    int64_t since_us;    /* when the run began: workers keep what they have read since then */
    size_t jobs_to_come; /* in the other parts, which a precompiled header would also serve */
    bool no_reference;   /* the caller has it already */
    /* If set, a config that fails a probe is not built. Its outcome is KFARM_OUTCOME_PRUNED, and
     * its log has the probe's error. */
    struct probe_policy *probes;
    struct twin_policy *twins; /* if set, it serves in place of one for this sweep alone */
};

#endif
