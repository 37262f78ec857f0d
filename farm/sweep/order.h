/* The order in which a sweep's misses are compiled: the references, which checking waits for; the
 * scouts, which show whether there are twins; then the longest first. */
#ifndef FARM_SWEEP_ORDER_H
#define FARM_SWEEP_ORDER_H

#include "base/map.h"
#include "farm/sweep/batching.h"
#include "farm/sweep/estimates.h"
#include "kfarm.h"

struct target;

struct item_list {
    struct item **items;
    size_t count, capacity;
};

/* Zeroed is empty. */
struct order {
    struct item_list list;
    size_t next;
    size_t fixed; /* the items before it keep their places */
    struct estimates estimates;
    size_t sorted_at; /* how many compiles the forecast had seen */
    size_t places;    /* jobs that have yet to take an item; never fewer than the items left */
    size_t workers;
    struct batching batching;
    /* From an item's address to that of the first one with its macros, if they may be batched. */
    struct map kin;
    struct arena arena;
};

/* Returns the number of scouts: the first config, and one neighbour of it for each param. */
size_t order_begin(struct order *order, const kfarm_spec *spec, struct strings layers,
                   struct item_list misses, int workers);
size_t order_left(const struct order *order);
/* Null if none is left. It prefers the target `near`, which may be null. */
struct item *order_next(struct order *order, const struct target *near);
/* Says that the item may be batched with `first`, and with the others of which that is said. */
void order_relate(struct order *order, const struct item *item, struct item *first);
bool order_has_kin(const struct order *order, const struct item *item);
/* Takes up to `most` of the item's kin: long and short ones, so that batches come out even. */
size_t order_take_kin(struct order *order, const struct item *item, size_t most,
                      struct item **taken);
/* Puts back items that were taken, to be compiled alone. */
void order_put_back(struct order *order, struct item **items, size_t count);
void order_free(struct order *order);

#endif
