/* The user's files that a winner's rivals looked for and the winner did not, as their compiles
 * reported them. A ranking carries these, since a rival's own entry may be gone when it is
 * recalled.
 */
#ifndef FARM_TUNE_RIVAL_INPUTS_H
#define FARM_TUNE_RIVAL_INPUTS_H

#include "cache/lookup.h"
#include "compilers/cxx/program.h"
#include "kfarm.h"

/* What has been read so far, since a tuning may have thousands of winners. Zeroed is empty. */
struct rival_inputs {
    struct snapshot snapshot;
    struct lookup lookup;
    struct arena arena;
};

/* Returns them as an input list's file in `arena`, or nothing if there are none. Every config of
 * the winner's family that has been compiled from today's files counts as a rival. */
struct bytes rival_inputs_find(struct rival_inputs *known, kfarm_farm *farm,
                               const struct program *program, const struct artifact *winner,
                               struct arena *arena);
/* Whether those files are still as they were. */
bool rival_inputs_hold(struct bytes file, const struct program *program);
void rival_inputs_free(struct rival_inputs *known);

#endif
