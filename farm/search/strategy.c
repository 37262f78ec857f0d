#include "farm/search/strategy.h"

#include <math.h>
#include <sys/param.h>

#include "base/mem.h"
#include "farm/search/model.h"

/* The constants in this folder were fitted to `bench/search.py --published`, with each kernel
 * weighing the same. */
enum {
    OPENING = 4,     /* until there are this many results, what costs little goes first */
    POOL = 128,      /* candidates for each proposal */
    KEPT = 32,       /* of those, the best of the last one's */
    PARENT_RANK = 3, /* the mean rank of the results that candidates are derived from */
    PATIENCE = 100   /* results without progress, after which the most proposals ignore the model */
};
static const double fresh_share = 0.2, blend_share = 0.15;      /* of candidates */
static const double neighbour_share = 0.25, blind_share = 0.05; /* of proposals, at most */
static const double progress = 0.99;   /* a time below this share of the best is progress */
static const double good_share = 0.25; /* merit by rank falls by e over this share of the ranking */
static const double favour = 4;        /* multiplies the gain of what costs little */

/* The gain of a config that is expected to compile slowly is divided by a power of how many times
 * slower than usual. In a GEMM the slow compiles are the fast kernels, so that power is 0 after any
 * progress, and reaches `thrift` over `thrift_results` results without. Compiles that take less
 * than `quick_s` count as alike. These were fitted to bench/search_replay.py. */
static const double thrift = 4, thrift_results = 30, quick_s = 0.5;

/* A search has settled once STRATEGY_LEAST_WANTED configs have followed its last progress, or this
 * many while no config works. */
enum { HOPELESS = 512 };

/* A compile is late once it has taken longer than usual, and at least `least_late_s`.
 * One that is sure to win is then worth `wait_share` times the search's length, and any other in
 * proportion to its chance. */
static const double least_late_s = 2, wait_share = 2;

/* These bound the cost of a proposal. */
enum { MOST_RESULTS = 128, DRAWS = 64, NEIGHBOURS = 8 };

enum { MARK_TAKEN = 1, MARK_FAVOURED = 2, MARK_POOLED = 4 };

struct result {
    size_t index;
    double time;
    double log_compile_s; /* NAN if it is not known */
};

struct strategy {
    struct grid grid;
    struct strategy_options options;
    struct rng rng;
    uint8_t *marks; /* of each config */
    size_t taken;
    ARRAY(struct result) results; /* the fastest first */
    ARRAY(size_t) pending;        /* the oldest first */
    ARRAY(size_t) favoured;
    ARRAY(size_t) suggested;
    size_t suggestions_used;
    size_t stalled; /* results since the last that made progress */

    struct model *model;     /* null unless it adapts */
    struct guess pool[POOL]; /* the best first */
    size_t pool_count;
};

struct strategy *strategy_create(const struct grid *grid, const struct strategy_options *options) {
    struct strategy *strategy = mem_zeroed(1, sizeof *strategy);
    strategy->grid = *grid;
    strategy->options = *options;
    strategy->rng.state = options->seed;
    strategy->marks = mem_zeroed(grid->count, 1);
    strategy->model = options->adapts ? model_create(&strategy->grid) : NULL;
    return strategy;
}

void strategy_free(struct strategy *strategy) {
    free(strategy->marks);
    free(strategy->results.items);
    free(strategy->pending.items);
    free(strategy->favoured.items);
    free(strategy->suggested.items);
    if (strategy->model)
        model_free(strategy->model);
    free(strategy);
}

static bool is_taken(const struct strategy *strategy, size_t index) {
    return strategy->marks[index] & MARK_TAKEN;
}

static bool has_untaken(const struct strategy *strategy) {
    return strategy->taken < strategy->grid.count;
}

static void take(struct strategy *strategy, size_t index) {
    strategy->taken += !is_taken(strategy, index);
    strategy->marks[index] |= MARK_TAKEN;
}

static bool try_to_take(struct strategy *strategy, size_t index) {
    take(strategy, index);
    return !strategy->options.admit || strategy->options.admit(strategy->options.user, index);
}

static void drop_pending(struct strategy *strategy, size_t index) {
    size_t count = 0;
    for (size_t i = 0; i < strategy->pending.count; i++)
        if (strategy->pending.items[i] != index)
            strategy->pending.items[count++] = strategy->pending.items[i];
    strategy->pending.count = count;
}

static void drop_result(struct strategy *strategy, size_t index) {
    size_t count = 0;
    for (size_t i = 0; i < strategy->results.count; i++)
        if (strategy->results.items[i].index != index)
            strategy->results.items[count++] = strategy->results.items[i];
    strategy->results.count = count;
}

static double best_time(const struct strategy *strategy) {
    return strategy->results.count ? strategy->results.items[0].time : INFINITY;
}

void strategy_tell(struct strategy *strategy, size_t index, double time) {
    take(strategy, index);
    if (!strategy->options.adapts)
        return;
    drop_pending(strategy, index);
    drop_result(strategy, index);
    struct result result = {index, isnan(time) ? INFINITY : time, NAN};
    strategy->stalled = result.time < progress * best_time(strategy) ? 0 : strategy->stalled + 1;
    ARRAY_PUSH(strategy->results, result);
    size_t at = strategy->results.count - 1;
    for (; at > 0 && strategy->results.items[at - 1].time > result.time; at--)
        strategy->results.items[at] = strategy->results.items[at - 1];
    strategy->results.items[at] = result;
}

void strategy_tell_cost(struct strategy *strategy, size_t index, double compile_s) {
    for (size_t i = 0; i < strategy->results.count; i++)
        if (strategy->results.items[i].index == index)
            strategy->results.items[i].log_compile_s = log(fmax(compile_s, quick_s));
}

void strategy_favour(struct strategy *strategy, size_t index) {
    if (!strategy->options.adapts)
        return;
    strategy->marks[index] |= MARK_FAVOURED;
    ARRAY_PUSH(strategy->favoured, index);
}

void strategy_suggest(struct strategy *strategy, size_t index) {
    ARRAY_PUSH(strategy->suggested, index);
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

static size_t draw_fresh(struct strategy *strategy, bool favoured) {
    size_t index = favoured ? draw_favoured(strategy) : GRID_NONE;
    return index == GRID_NONE ? draw_any(strategy) : index;
}

static size_t draw_parent(struct strategy *strategy) {
    size_t rank = (size_t)(-PARENT_RANK * log(1 - rng_unit(&strategy->rng)));
    return strategy->results.items[rank % strategy->results.count].index;
}

/* Variations of the `kept` candidates let the pool climb towards what the model likes best. */
static size_t draw_candidate(struct strategy *strategy, size_t kept) {
    struct rng *rng = &strategy->rng;
    double kind = rng_unit(rng);
    if (kind < fresh_share || !isfinite(best_time(strategy)))
        return draw_fresh(strategy, kind < fresh_share / 2);
    size_t parent = kept && rng_below(rng, 2) ? strategy->pool[rng_below(rng, kept)].index
                                              : draw_parent(strategy);
    if (kind < fresh_share + blend_share)
        return grid_blend(&strategy->grid, parent, draw_parent(strategy), rng);
    size_t changes = 1;
    while (rng_below(rng, 2))
        changes++;
    return grid_neighbour(&strategy->grid, parent, changes, rng);
}

static void add_to_pool(struct strategy *strategy, size_t index) {
    if (index == GRID_NONE || strategy->marks[index] & (MARK_TAKEN | MARK_POOLED))
        return;
    strategy->marks[index] |= MARK_POOLED;
    strategy->pool[strategy->pool_count++] = (struct guess){.index = index};
}

static void fill_pool(struct strategy *strategy) {
    size_t earlier = strategy->pool_count;
    strategy->pool_count = 0;
    for (size_t i = 0; i < earlier && i < KEPT; i++)
        add_to_pool(strategy, strategy->pool[i].index);
    size_t kept = strategy->pool_count;
    for (size_t i = 0; i < (size_t)4 * POOL && strategy->pool_count < POOL; i++)
        add_to_pool(strategy, draw_candidate(strategy, kept));
    for (size_t i = 0; i < strategy->pool_count; i++)
        strategy->marks[strategy->pool[i].index] &= ~MARK_POOLED;
}

/* Speed tells a big step from a small one, and rank tells apart leaders that are close. By neither
 * does it matter how slow the slow are. A failure has no merit. */
static float merit_of(const struct strategy *strategy, size_t rank, size_t example_count) {
    double time = strategy->results.items[rank].time, best = best_time(strategy);
    if (isinf(time))
        return 0;
    double speed = time > best && best >= 0 ? best / time : 1;
    return (float)(speed + exp(-(double)rank / (good_share * (double)example_count)));
}

/* Turns the logs of compile times into an example's costs. */
static void center_costs(struct example *examples, size_t count) {
    double sum = 0, timed = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(examples[i].cost)) {
            sum += examples[i].cost;
            timed++;
        }
    for (size_t i = 0; i < count; i++)
        examples[i].cost = isnan(examples[i].cost) ? 0 : examples[i].cost - (float)(sum / timed);
}

/* Of many results, it takes the best and an even sample of the rest; of many pending, the newest.
 */
static void fit_model(struct strategy *strategy, bool with_pending) {
    struct example examples[MODEL_MOST_EXAMPLES];
    size_t total = strategy->results.count, known = total < MOST_RESULTS ? total : MOST_RESULTS;
    const size_t best = MOST_RESULTS / 2;
    for (size_t i = 0; i < known; i++) {
        size_t rank = i < best ? i : best + (i - best) * (total - best) / (known - best);
        const struct result *result = &strategy->results.items[rank];
        examples[i] = (struct example){result->index, merit_of(strategy, rank, known),
                                       (float)result->log_compile_s};
    }
    center_costs(examples, known);
    size_t count = known;
    for (size_t i = strategy->pending.count;
         with_pending && i-- > 0 && count < MODEL_MOST_EXAMPLES;)
        examples[count++] = (struct example){.index = strategy->pending.items[i]};
    model_fit(strategy->model, examples, known, count);
}

static int best_first(const void *left, const void *right) {
    const struct guess *a = left, *b = right;
    return a->gain != b->gain ? (a->gain < b->gain) - (a->gain > b->gain)
                              : (a->index > b->index) - (a->index < b->index);
}

static size_t choose_by_model(struct strategy *strategy) {
    fill_pool(strategy);
    struct guess *pool = strategy->pool, *end = pool + strategy->pool_count;
    fit_model(strategy, true);
    model_guess(strategy->model, pool, strategy->pool_count);
    model_learn(strategy->model);
    double care = thrift * fmin(1, (double)strategy->stalled / thrift_results);
    for (struct guess *guess = pool; guess < end; guess++)
        guess->gain *= strategy->marks[guess->index] & MARK_FAVOURED
                           ? favour
                           : exp(-care * fmax(guess->cost, 0));
    qsort(pool, strategy->pool_count, sizeof *pool, best_first);
    for (const struct guess *guess = pool; guess < end; guess++)
        if (try_to_take(strategy, guess->index))
            return guess->index;
    return GRID_NONE;
}

/* The model can write off a value that is bad everywhere but next to the best config. */
static size_t choose_neighbour(struct strategy *strategy) {
    for (size_t i = 0; i < DRAWS; i++) {
        size_t parent = strategy->results.items[i / NEIGHBOURS % strategy->results.count].index;
        size_t index = grid_neighbour(&strategy->grid, parent, 1, &strategy->rng);
        if (index != GRID_NONE && !is_taken(strategy, index) && try_to_take(strategy, index))
            return index;
    }
    return GRID_NONE;
}

static size_t choose_blindly(struct strategy *strategy) {
    while (has_untaken(strategy)) {
        size_t index = draw_fresh(strategy, true);
        if (try_to_take(strategy, index))
            return index;
    }
    return GRID_NONE;
}

/* GRID_NONE leaves it to chance. */
static size_t choose_adaptively(struct strategy *strategy) {
    while (strategy->suggestions_used < strategy->suggested.count) {
        size_t index = strategy->suggested.items[strategy->suggestions_used++];
        if (!is_taken(strategy, index) && try_to_take(strategy, index))
            return index;
    }
    if (!has_untaken(strategy))
        return GRID_NONE;
    if (strategy->results.count < OPENING)
        return draw_favoured(strategy) == GRID_NONE ? choose_by_model(strategy) : GRID_NONE;
    double doubt = fmin(1, (double)strategy->stalled / PATIENCE), kind = rng_unit(&strategy->rng);
    if (isinf(best_time(strategy)) || kind < doubt * blind_share)
        return GRID_NONE;
    size_t index =
        kind < doubt * (blind_share + neighbour_share) ? choose_neighbour(strategy) : GRID_NONE;
    return index == GRID_NONE && has_untaken(strategy) ? choose_by_model(strategy) : index;
}

size_t strategy_propose(struct strategy *strategy) {
    bool adapts = strategy->options.adapts;
    size_t index = adapts && has_untaken(strategy) ? choose_adaptively(strategy) : GRID_NONE;
    if (index == GRID_NONE)
        index = choose_blindly(strategy);
    if (index != GRID_NONE && adapts)
        ARRAY_PUSH(strategy->pending, index);
    return index;
}

bool strategy_is_exhausted(const struct strategy *strategy) {
    return !has_untaken(strategy);
}

size_t strategy_wanted(const struct strategy *strategy) {
    size_t enough = isinf(best_time(strategy)) ? HOPELESS : STRATEGY_LEAST_WANTED;
    return enough - MIN(enough, strategy->stalled + strategy->pending.count);
}

bool strategy_gives_up(struct strategy *strategy, size_t index, struct wait_times times) {
    double late_s = times.waited_s - fmax(least_late_s, times.usual_s);
    if (late_s <= 0 || isinf(best_time(strategy)) || strategy->results.count < OPENING)
        return false;
    struct guess guess = {.index = index};
    fit_model(strategy, false);
    model_guess(strategy->model, &guess, 1);
    return late_s > guess.chance * wait_share * times.search_s;
}
