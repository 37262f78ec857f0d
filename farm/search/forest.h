/* Guesses the merit of untried configs from tried ones, with extremely randomized trees. A tree is
 * grown only where there is something to guess, and is not kept. */
#ifndef FARM_SEARCH_FOREST_H
#define FARM_SEARCH_FOREST_H

#include <stddef.h>

#include "base/rng.h"

struct example {
    const float *traits; /* as grid_traits gives them */
    float merit;
};

struct guess {
    size_t index; /* the caller's own */
    const float *traits;
    float score;        /* hopeful: the trees' mean plus their standard deviation */
    float sum, squares; /* the forest's own */
};

/* Needs an example and a param. It reorders both arrays. */
void forest_guess(struct example *examples, size_t example_count, struct guess *guesses,
                  size_t guess_count, size_t param_count, struct rng *rng);

#endif
