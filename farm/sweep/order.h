/* The order in which a sweep's misses are compiled: the references, which checking waits for; the
 * scouts, which show whether there are twins; then the longest first. */
#ifndef FARM_SWEEP_ORDER_H
#define FARM_SWEEP_ORDER_H

#include "base/arena.h"
#include "farm/sweep/forecast.h"
#include "kfarm.h"

struct item_list {
    struct item **items;
    size_t count, capacity;
};

/* Zeroed is empty. */
struct order {
    struct item_list list;
    size_t next;
    size_t fixed; /* the items before it keep their places */
    struct forecast forecast;
    size_t sorted_at; /* how many compiles the forecast had seen */
    struct arena arena;
};

/* Returns the number of scouts: the first config, and one neighbour of it for each param. */
size_t order_begin(struct order *order, const kfarm_spec *spec, struct item_list misses,
                   int workers);
/* Call it once for each miss. */
struct item *order_next(struct order *order);
void order_learn(struct order *order, const struct item *item, int64_t compile_us);
void order_free(struct order *order);

#endif
