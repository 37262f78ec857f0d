/* Chooses which config to try next. It does no I/O and never waits: any number of proposals may be
 * out at once, and their results may come in any order. The same calls give the same proposals. A
 * proposal's cost does not grow with the size of the space. See docs/internals/tuner.md. */
#ifndef FARM_SEARCH_STRATEGY_H
#define FARM_SEARCH_STRATEGY_H

#include "farm/search/grid.h"

struct strategy;

struct strategy_options {
    bool adapts; /* false: a random order that only the seed decides */
    uint64_t seed;
    /* Asked once for a config, just before it would be proposed. False rules it out. May be null.
     */
    bool (*admit)(void *user, size_t index);
    void *user;
};

/* What the grid points to must outlive the strategy. */
struct strategy *strategy_create(const struct grid *grid, const struct strategy_options *options);
void strategy_free(struct strategy *strategy);
/* A config that was neither proposed nor told of before; GRID_NONE when there is none left. */
size_t strategy_propose(struct strategy *strategy);
/* A config's result, proposed or not. It replaces an earlier one. A failure's time is INFINITY. */
void strategy_tell(struct strategy *strategy, size_t index, double time);
/* How long a config that has been told of took to compile. While the search makes no progress,
 * it shuns configs that are like the slow ones. */
void strategy_tell_cost(struct strategy *strategy, size_t index, double compile_s);
/* Says that a config costs little to try, so that it is chosen over those that look no better. */
void strategy_favour(struct strategy *strategy, size_t index);
/* Says that a config did well elsewhere. Such configs are proposed first, in the order given. */
void strategy_suggest(struct strategy *strategy, size_t index);

/* Whether every config has been proposed, told of or ruled out. */
bool strategy_is_exhausted(const struct strategy *strategy);

/* The rest is for an adaptive strategy, and says when a search should end. */

enum { STRATEGY_LEAST_WANTED = 128 };

/* How many more proposals are likely to pay, given the results so far. A later result can raise it,
 * also from 0. With those made already, it is never below STRATEGY_LEAST_WANTED. */
size_t strategy_wanted(const struct strategy *strategy);

struct wait_times {
    double waited_s; /* since the config was proposed */
    double usual_s;  /* the median of that time, for the configs that have been built */
    double search_s; /* since the search began */
};

/* For a proposal that is still compiling when no more will be made: whether it is so late, for its
 * chance of being the best, that the search should end without it. */
bool strategy_gives_up(struct strategy *strategy, size_t index, struct wait_times times);

#endif
