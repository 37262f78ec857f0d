#include "farm/search/strategy.h"

#include <math.h>

#include "base/mem.h"
#include "farm/search/forest.h"

/* These were fitted to the `develop` part of bench/search.py. Its figures depend little on any. */
enum {
    OPENING = 4,    /* results that the forest needs */
    ROUND_OF = 5,   /* a fresh config is the roundest of this many */
    POOL = 96,      /* candidates for each proposal */
    KEPT = 24,      /* of those, the best of the last one's */
    PARENT_RANK = 4 /* the mean rank of the configs that others are derived from */
};
static const double blind_share = 0.1,
                    probe_share = 0.2; /* of proposals, which ignore the forest */
static const double fresh_share = 0.35, blend_share = 0.15; /* of candidates */
static const double good_share = 0.25;   /* merit falls by e over this share of the ranking */
static const float pending_merit = 0.3F; /* middling, so that proposals spread out */
static const float favour = 2;           /* multiplies the score of what costs little */

/* These bound the cost of a proposal. */
enum { MOST_RESULTS = 384, MOST_EXAMPLES = 512, DRAWS = 64, PROBES = 8 };

enum { MARK_TAKEN = 1, MARK_FAVOURED = 2, MARK_POOLED = 4 };

struct result {
    size_t index;
    double time;
};

struct strategy {
    struct grid grid;
    struct strategy_options options;
    struct rng rng;
    uint8_t *marks; /* of each config */
    size_t taken;
    ARRAY(struct result) results; /* the fastest first */
    ARRAY(size_t) pending;
    ARRAY(size_t) favoured;

    struct example examples[MOST_EXAMPLES];
    struct guess pool[POOL]; /* the best first */
    size_t pool_count;
    float *traits; /* a row for each example, then each candidate, then one to spare */
};

struct strategy *strategy_create(const struct grid *grid, const struct strategy_options *options) {
    struct strategy *strategy = mem_zeroed(1, sizeof *strategy);
    strategy->grid = *grid;
    strategy->options = *options;
    strategy->rng.state = options->seed;
    strategy->marks = mem_zeroed(grid->count, 1);
    strategy->traits =
        mem_zeroed(2 * grid->param_count * (MOST_EXAMPLES + POOL + 1), sizeof(float));
    return strategy;
}

void strategy_free(struct strategy *strategy) {
    free(strategy->marks);
    free(strategy->results.items);
    free(strategy->pending.items);
    free(strategy->favoured.items);
    free(strategy->traits);
    free(strategy);
}

static bool is_taken(const struct strategy *strategy, size_t index) {
    return strategy->marks[index] & MARK_TAKEN;
}

static void take(struct strategy *strategy, size_t index) {
    strategy->taken += !is_taken(strategy, index);
    strategy->marks[index] |= MARK_TAKEN;
}

static bool try_to_take(struct strategy *strategy, size_t index) {
    take(strategy, index);
    return !strategy->options.admit || strategy->options.admit(strategy->options.user, index);
}

void strategy_tell(struct strategy *strategy, size_t index, double time) {
    take(strategy, index);
    if (!strategy->options.adapts)
        return;
    for (size_t i = 0; i < strategy->pending.count; i++)
        if (strategy->pending.items[i] == index)
            strategy->pending.items[i] = strategy->pending.items[--strategy->pending.count];
    struct result result = {index, isnan(time) ? INFINITY : time};
    ARRAY_PUSH(strategy->results, result);
    size_t at = strategy->results.count - 1;
    for (; at > 0 && strategy->results.items[at - 1].time > result.time; at--)
        strategy->results.items[at] = strategy->results.items[at - 1];
    strategy->results.items[at] = result;
}

void strategy_favour(struct strategy *strategy, size_t index) {
    if (!strategy->options.adapts)
        return;
    strategy->marks[index] |= MARK_FAVOURED;
    ARRAY_PUSH(strategy->favoured, index);
}

static const float *write_traits(struct strategy *strategy, size_t row, size_t index) {
    float *traits = strategy->traits + row * 2 * strategy->grid.param_count;
    grid_traits(&strategy->grid, index, traits);
    return traits;
}

/* Some config must be left. */
static size_t draw_any(struct strategy *strategy) {
    size_t count = strategy->grid.count, index = rng_below(&strategy->rng, count);
    for (size_t i = 0; is_taken(strategy, index); i++)
        index = i < DRAWS ? rng_below(&strategy->rng, count) : (index + 1) % count;
    return index;
}

static size_t draw_favoured(struct strategy *strategy) {
    while (strategy->favoured.count) {
        size_t *item =
            &strategy->favoured.items[rng_below(&strategy->rng, strategy->favoured.count)];
        if (!is_taken(strategy, *item))
            return *item;
        *item = strategy->favoured.items[--strategy->favoured.count];
    }
    return GRID_NONE;
}

/* GPUs are built in powers of two, so round numbers are the better bet. */
static size_t draw_fresh(struct strategy *strategy, bool favoured) {
    size_t best = GRID_NONE, params = strategy->grid.param_count;
    float least = INFINITY;
    for (int i = 0; i < ROUND_OF; i++) {
        size_t index = favoured ? draw_favoured(strategy) : GRID_NONE;
        index = index == GRID_NONE ? draw_any(strategy) : index;
        const float *traits = write_traits(strategy, MOST_EXAMPLES + POOL, index);
        float oddness = 0;
        for (size_t p = 0; p < params; p++)
            oddness += traits[params + p];
        best = oddness < least ? index : best;
        least = fminf(least, oddness);
    }
    return best;
}

static size_t draw_parent(struct strategy *strategy) {
    size_t rank = (size_t)(-PARENT_RANK * log(1 - rng_unit(&strategy->rng)));
    return strategy->results.items[rank % strategy->results.count].index;
}

static size_t draw_candidate(struct strategy *strategy) {
    struct rng *rng = &strategy->rng;
    double kind = rng_unit(rng);
    if (kind < fresh_share)
        return draw_fresh(strategy, kind < fresh_share / 2);
    size_t parent = draw_parent(strategy), changes = 1;
    if (kind < fresh_share + blend_share)
        return grid_blend(&strategy->grid, parent, draw_parent(strategy), rng);
    while (rng_below(rng, 2))
        changes++;
    return grid_neighbour(&strategy->grid, parent, changes, rng);
}

static void fill_pool(struct strategy *strategy) {
    size_t count = 0, kept = strategy->pool_count < KEPT ? strategy->pool_count : KEPT;
    for (size_t i = 0; i < (size_t)4 * POOL && count < POOL; i++) {
        size_t index = i < kept ? strategy->pool[i].index : draw_candidate(strategy);
        if (index == GRID_NONE || strategy->marks[index] & (MARK_TAKEN | MARK_POOLED))
            continue;
        strategy->marks[index] |= MARK_POOLED;
        strategy->pool[count] = (struct guess){
            .index = index, .traits = write_traits(strategy, MOST_EXAMPLES + count, index)};
        count++;
    }
    for (size_t i = 0; i < count; i++)
        strategy->marks[strategy->pool[i].index] &= ~MARK_POOLED;
    strategy->pool_count = count;
}

/* Merit goes by rank, so that how slow the slow are does not matter, and a failure has none. Of
 * many results, these are the best and an even sample of the rest. */
static size_t list_examples(struct strategy *strategy) {
    size_t total = strategy->results.count, count = total < MOST_RESULTS ? total : MOST_RESULTS;
    const size_t best = MOST_RESULTS / 2;
    for (size_t i = 0; i < count; i++) {
        size_t rank = i < best ? i : best + (i - best) * (total - best) / (count - best);
        const struct result *result = &strategy->results.items[rank];
        double merit = isinf(result->time) ? 0 : exp(-(double)rank / (good_share * (double)count));
        strategy->examples[i] =
            (struct example){write_traits(strategy, i, result->index), (float)merit};
    }
    for (size_t i = 0; i < strategy->pending.count && count < MOST_EXAMPLES; i++, count++)
        strategy->examples[count] = (struct example){
            write_traits(strategy, count, strategy->pending.items[i]), pending_merit};
    return count;
}

static int best_first(const void *left, const void *right) {
    const struct guess *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : (a->index > b->index) - (a->index < b->index);
}

static size_t choose_by_forest(struct strategy *strategy) {
    fill_pool(strategy);
    struct guess *pool = strategy->pool, *end = pool + strategy->pool_count;
    forest_guess(strategy->examples, list_examples(strategy), pool, strategy->pool_count,
                 strategy->grid.param_count, &strategy->rng);
    for (struct guess *guess = pool; guess < end; guess++)
        guess->score *= strategy->marks[guess->index] & MARK_FAVOURED ? favour : 1;
    qsort(pool, strategy->pool_count, sizeof *pool, best_first);
    for (const struct guess *guess = pool; guess < end; guess++)
        if (try_to_take(strategy, guess->index))
            return guess->index;
    return GRID_NONE;
}

/* The forest can write off a value that is bad everywhere but next to the best config. */
static size_t choose_by_probe(struct strategy *strategy) {
    for (size_t i = 0; i < DRAWS; i++) {
        size_t parent = strategy->results.items[i / PROBES % strategy->results.count].index;
        size_t index = grid_neighbour(&strategy->grid, parent, 1, &strategy->rng);
        if (index != GRID_NONE && !is_taken(strategy, index) && try_to_take(strategy, index))
            return index;
    }
    return GRID_NONE;
}

static size_t choose_blindly(struct strategy *strategy) {
    while (strategy->taken < strategy->grid.count) {
        size_t index = strategy->options.adapts ? draw_fresh(strategy, true) : draw_any(strategy);
        if (try_to_take(strategy, index))
            return index;
    }
    return GRID_NONE;
}

size_t strategy_propose(struct strategy *strategy) {
    size_t index = GRID_NONE;
    if (strategy->taken < strategy->grid.count && strategy->results.count >= OPENING &&
        isfinite(strategy->results.items[0].time)) {
        double kind = rng_unit(&strategy->rng);
        if (kind >= blind_share)
            index = kind < blind_share + probe_share ? choose_by_probe(strategy)
                                                     : choose_by_forest(strategy);
    }
    if (index == GRID_NONE)
        index = choose_blindly(strategy);
    if (index != GRID_NONE && strategy->options.adapts)
        ARRAY_PUSH(strategy->pending, index);
    return index;
}
