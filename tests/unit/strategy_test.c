/* The search strategies, on made-up spaces. */
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>

#include "farm/search/strategy.h"

enum { PARAMS = 4, VALUES = 10, ALL = 10000, SEEDS = 9, WIDEST = 16 };

static const double values[VALUES] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512};
static const struct grid_param params[PARAMS] = {
    {1000, VALUES, values}, {100, VALUES, values}, {10, VALUES, values}, {1, VALUES, values}};
static uint64_t codes[ALL];

/* A config's code is its four rows as decimal digits. Multiples of 7 are not valid. */
static struct grid make_grid(uint64_t below) {
    struct grid grid = {.codes = codes, .params = params, .param_count = PARAMS};
    for (uint64_t code = 0; code < below; code++)
        if (code % 7)
            codes[grid.count++] = code;
    return grid;
}

/* 1 at 3627, and more with each step away. */
static double bowl(size_t index) {
    double time = 1;
    for (int code = (int)codes[index], best = 3627; best; code /= 10, best /= 10)
        time += abs(code % 10 - best % 10);
    return time;
}

static struct strategy *make(struct grid grid, bool adapts, uint64_t seed) {
    return strategy_create(&grid, &(struct strategy_options){.adapts = adapts, .seed = seed});
}

static bool refuse_odd(void *user, size_t index) {
    ++*(size_t *)user;
    return index % 2 == 0;
}

static void each_admitted_config_is_proposed_once(void **state) {
    (void)state;
    for (int adapts = 0; adapts < 2; adapts++) {
        struct grid grid = make_grid(1000);
        size_t asked = 0, proposed = 0, index;
        bool seen[1000] = {0};
        struct strategy *strategy =
            strategy_create(&grid, &(struct strategy_options){adapts, 1, refuse_odd, &asked});
        seen[0] = true;
        strategy_tell(strategy, 0, bowl(0));
        for (; (index = strategy_propose(strategy)) != GRID_NONE; proposed++) {
            assert_true(index < grid.count && index % 2 == 0 && !seen[index]);
            seen[index] = true;
            if (proposed % 20) /* some never come back */
                strategy_tell(strategy, index, proposed % 9 ? bowl(index) : INFINITY);
        }
        assert_int_equal(asked, grid.count - 1);
        assert_int_equal(proposed, (grid.count - 1) / 2);
        strategy_free(strategy);
    }
}

static void a_space_of_one_needs_no_param(void **state) {
    (void)state;
    struct strategy *strategy = make((struct grid){.codes = codes, .count = 1}, true, 0);
    assert_int_equal(strategy_propose(strategy), 0);
    assert_true(strategy_propose(strategy) == GRID_NONE);
    strategy_free(strategy);
}

static void only_the_seed_decides_a_random_order(void **state) {
    (void)state;
    struct grid grid = make_grid(ALL);
    struct strategy *told = make(grid, false, 5), *untold = make(grid, false, 5);
    struct strategy *other = make(grid, false, 6);
    strategy_favour(told, 3);
    size_t shared = 0;
    for (int i = 0; i < 50; i++) {
        size_t index = strategy_propose(told);
        strategy_tell(told, index, bowl(index));
        assert_int_equal(strategy_propose(untold), index);
        shared += strategy_propose(other) == index;
    }
    assert_int_equal(shared, 0);
    strategy_free(told);
    strategy_free(untold);
    strategy_free(other);
}

/* Sampling 150 of these 8,571 would find it once in 57 runs. */
static void it_finds_the_best_with_one_or_many_in_flight(void **state) {
    (void)state;
    for (size_t width = 1; width <= WIDEST; width *= WIDEST) {
        int found = 0;
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            struct strategy *strategy = make(make_grid(ALL), true, seed);
            size_t flying[WIDEST];
            double best = INFINITY;
            for (size_t i = 0; i < 150 && best > 1; i++) {
                size_t *index = &flying[i % width];
                if (i >= width)
                    strategy_tell(strategy, *index, bowl(*index));
                *index = strategy_propose(strategy);
                best = fmin(best, bowl(*index));
            }
            found += best == 1;
            strategy_free(strategy);
        }
        assert_in_range(found, SEEDS - 2, SEEDS);
    }
}

static void it_learns_where_configs_fail(void **state) {
    (void)state;
    struct strategy *strategy = make(make_grid(ALL), true, 0);
    struct rng noise = {0};
    int failures = 0;
    for (int i = 0; i < 200; i++) {
        size_t index = strategy_propose(strategy);
        bool fails = codes[index] % 10 >= 3; /* 70% do, and times say nothing */
        strategy_tell(strategy, index, fails ? INFINITY : 1 + rng_unit(&noise));
        failures += fails;
    }
    assert_in_range(failures, 1, 70);
    strategy_free(strategy);
}

static void it_prefers_what_is_cheap_and_goes_beyond_it(void **state) {
    (void)state;
    struct grid grid = make_grid(ALL);
    struct strategy *strategy = make(grid, true, 0);
    for (size_t index = 0; index < grid.count; index += 50)
        strategy_favour(strategy, index);
    int cheap = 0;
    for (int i = 0; i < 60; i++) {
        size_t index = strategy_propose(strategy);
        strategy_tell(strategy, index, bowl(index));
        assert_true(i >= 4 || index % 50 == 0);
        cheap += index % 50 == 0;
    }
    assert_in_range(cheap, 15, 55);
    strategy_free(strategy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_admitted_config_is_proposed_once),
        cmocka_unit_test(a_space_of_one_needs_no_param),
        cmocka_unit_test(only_the_seed_decides_a_random_order),
        cmocka_unit_test(it_finds_the_best_with_one_or_many_in_flight),
        cmocka_unit_test(it_learns_where_configs_fail),
        cmocka_unit_test(it_prefers_what_is_cheap_and_goes_beyond_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
