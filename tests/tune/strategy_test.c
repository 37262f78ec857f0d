/* The search strategies, on made-up spaces. */
#include "tests/support/unit.h"

#include <math.h>
#include <stdlib.h>

#include "farm/search/strategy.h"
#include "farm/sweep/probe_policy.h"

enum { PARAMS = 4, VALUES = 10, ALL = 10000, SEEDS = 9, WIDEST = 16 };

static const double values[VALUES] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512};
static const struct grid_param params[PARAMS] = {
    {1000, VALUES, values}, {100, VALUES, values}, {10, VALUES, values}, {1, VALUES, values}};
/* As strings are numbered. The model starts out liking all of them equally. */
static const double methods[VALUES] = {-1, -2, -4, -8, -16, -32, -64, -128, -256, -512};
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
        struct grid grid = make_grid(250);
        size_t asked = 0, proposed = 0, index;
        bool seen[250] = {0};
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

/* Users resume a random search by its seed, so this order must never change. */
static void a_random_order_is_the_released_one(void **state) {
    (void)state;
    static const size_t order[] = {8, 4, 3, 9, 1, 6, 5, 0, 7, 2};
    struct strategy *strategy = make(make_grid(12), false, 5);
    for (size_t i = 0; i < sizeof order / sizeof *order; i++)
        assert_int_equal(strategy_propose(strategy), order[i]);
    strategy_free(strategy);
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

/* Of the first `budget` proposals in a space of 40 by 40 sizes, how many have a first size of 3,
 * 5, 7.... */
static int count_odd(double odd_time, int budget) {
    enum { SIZES = 40 };
    double sizes[SIZES];
    for (size_t i = 0; i < SIZES; i++)
        sizes[i] = (double)i + 1;
    const struct grid_param pair[] = {{SIZES, SIZES, sizes}, {1, SIZES, sizes}};
    struct grid grid = make_grid((uint64_t)SIZES * SIZES);
    grid.params = pair;
    grid.param_count = 2;
    struct strategy *strategy = make(grid, true, 0);
    int odd = 0;
    for (int i = 0; i < budget; i++) {
        size_t index = strategy_propose(strategy);
        bool is_odd = codes[index] >= SIZES && codes[index] / SIZES % 2 == 0;
        strategy_tell(strategy, index, is_odd ? odd_time : 1);
        odd += is_odd;
    }
    strategy_free(strategy);
    return odd;
}

static void it_leans_to_round_sizes_until_results_disagree(void **state) {
    (void)state;
    assert_in_range(count_odd(1, 8), 0, 2);
    assert_in_range(count_odd(2, 40), 0, 10);
    assert_in_range(count_odd(0.5, 40), 20, 40);
}

/* Of the first `budget` proposals for blocks of 2 to 1024, how many are from `least` to `most`.
 * Those take `time`, and the rest take 1. */
static int count_blocks(double least, double most, double time, int budget) {
    static const double blocks[VALUES] = {2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
    const struct grid_param triple[] = {
        {100, VALUES, blocks}, {10, VALUES, methods}, {1, VALUES, methods}};
    struct grid grid = make_grid(1000);
    grid.params = triple;
    grid.param_count = 3;
    struct strategy *strategy = make(grid, true, 0);
    int count = 0;
    for (int i = 0; i < budget; i++) {
        size_t index = strategy_propose(strategy);
        double block = grid_value(&grid, index, 0);
        bool is_within = block >= least && block <= most;
        strategy_tell(strategy, index, is_within ? time : 1);
        count += is_within;
    }
    strategy_free(strategy);
    return count;
}

static void it_leans_to_usual_blocks_until_results_disagree(void **state) {
    (void)state;
    assert_in_range(count_blocks(128, 256, 1, 4), 3, 4);
    assert_in_range(count_blocks(2, 8, 0.5, 40), 20, 40);
    assert_in_range(count_blocks(1024, 1024, 0.5, 60), 12, 60); /* chance gives 6 */
}

static void proposals_that_are_out_together_spread_over_the_space(void **state) {
    (void)state;
    const struct grid_param alike[PARAMS] = {{1000, VALUES, methods},
                                             {100, VALUES, methods},
                                             {10, VALUES, methods},
                                             {1, VALUES, methods}};
    struct grid grid = make_grid(ALL);
    grid.params = alike;
    struct strategy *strategy = make(grid, true, 0);
    bool reached[1 << PARAMS] = {0};
    int corners = 0;
    for (int i = 0; i < WIDEST; i++) {
        size_t corner = 0;
        for (uint64_t code = codes[strategy_propose(strategy)], p = 0; p < PARAMS; p++, code /= 10)
            corner = 2 * corner + (code % 10 >= VALUES / 2);
        corners += !reached[corner];
        reached[corner] = true;
    }
    assert_in_range(corners, 13, 16); /* chance reaches about 10 */
    strategy_free(strategy);
}

/* There are also more results, and more still out, than the model has room for. */
static void strange_values_and_times_lose_no_config(void **state) {
    (void)state;
    enum { CHEAP = 225, TOLD = 135 };
    static const double strange[VALUES] = {0, -3, 0.25, 1e300, -INFINITY, NAN, 7, 7, 1e15, 1e-40};
    static const double times[] = {0, NAN, 1, 1, INFINITY, 1e300, 1e-300};
    const struct grid_param odd[] = {
        {100, VALUES, strange}, {10, VALUES, strange}, {1, VALUES, strange}};
    struct grid grid = make_grid(280);
    grid.params = odd;
    grid.param_count = 3;
    struct strategy *strategy = make(grid, true, 0);
    bool seen[280] = {0};
    size_t out[CHEAP];
    for (size_t index = 0; index < CHEAP; index++)
        strategy_favour(strategy, index);
    for (size_t i = 0; i < grid.count; i++) {
        size_t index = strategy_propose(strategy);
        assert_true(index < grid.count && !seen[index]);
        seen[index] = true;
        out[i % CHEAP] = index;
        for (size_t told = 0; i == CHEAP - 1 && told < TOLD; told++)
            strategy_tell(strategy, out[told], times[told % 7]);
    }
    assert_true(strategy_propose(strategy) == GRID_NONE);
    strategy_free(strategy);
}

static void it_learns_where_configs_fail(void **state) {
    (void)state;
    struct strategy *strategy = make(make_grid(ALL), true, 0);
    struct rng noise = {0};
    int failures = 0;
    for (int i = 0; i < 100; i++) {
        size_t index = strategy_propose(strategy);
        bool fails = codes[index] % 10 >= 3; /* 70% do, and times say nothing */
        strategy_tell(strategy, index, fails ? INFINITY : 1 + rng_unit(&noise));
        failures += fails;
    }
    assert_in_range(failures, 1, 35);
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

static void suggestions_go_first_and_a_second_result_replaces_the_first(void **state) {
    (void)state;
    struct strategy *strategy = make(make_grid(ALL), true, 0);
    strategy_tell(strategy, 7, INFINITY);
    for (size_t i = 0; i < 4; i++)
        strategy_suggest(strategy, (size_t[]){900, 7, 900, 33}[i]);
    assert_int_equal(strategy_propose(strategy), 900);
    assert_int_equal(strategy_propose(strategy), 33);
    strategy_tell(strategy, 33, 1);
    assert_int_equal(strategy_wanted(strategy), STRATEGY_LEAST_WANTED - 1); /* 900 is out */
    strategy_tell(strategy, 33, INFINITY);
    assert_true(strategy_wanted(strategy) > STRATEGY_LEAST_WANTED); /* as nothing works */
    strategy_free(strategy);
}

/* The first `improving` results are each faster than the last, and the rest take `later_time`. */
static size_t count_until_settled(size_t improving, double later_time) {
    struct strategy *strategy = make(make_grid(ALL), true, 0);
    size_t count = 0;
    for (; strategy_wanted(strategy); count++)
        strategy_tell(strategy, count, count < improving ? pow(0.9, (double)count) : later_time);
    strategy_free(strategy);
    return count;
}

static void a_search_wants_more_while_it_makes_progress(void **state) {
    (void)state;
    assert_int_equal(count_until_settled(1, 0.995), 1 + STRATEGY_LEAST_WANTED);
    assert_int_equal(count_until_settled(100, 1), 100 + STRATEGY_LEAST_WANTED);
    assert_int_equal(count_until_settled(0, INFINITY), 512);
}

static void only_a_late_and_unpromising_compile_is_given_up(void **state) {
    (void)state;
    struct grid grid = make_grid(ALL);
    size_t best = grid_find(&grid, 3627), worst = grid_find(&grid, 9090);
    struct strategy *strategy = make(grid, true, 0);
    const struct wait_times late = {.waited_s = 4, .usual_s = 3, .search_s = 20};
    assert_false(strategy_gives_up(strategy, worst, late)); /* there is no winner yet */
    for (size_t index = 0; index < grid.count; index += 83)
        if (index != best && index != worst)
            strategy_tell(strategy, index, bowl(index));
    assert_true(strategy_gives_up(strategy, worst, late));
    assert_false(strategy_gives_up(strategy, best, late));
    assert_false(strategy_gives_up(strategy, worst, (struct wait_times){2.5, 3, 20}));
    assert_false(strategy_gives_up(strategy, worst, (struct wait_times){1, 0.1, 20}));
    strategy_free(strategy);
}

/* The first param decides how long a compile takes, and the last how long a launch does. The slow
 * compiles' launches take `slow_time` times that. */
static size_t count_slow_compiles(bool tells_cost, double slow_time) {
    struct grid grid = make_grid(ALL);
    size_t slow = 0;
    for (uint64_t seed = 0; seed < 3; seed++) {
        struct strategy *strategy = make(grid, true, seed);
        for (int i = 0; i < 60; i++) {
            size_t index = strategy_propose(strategy);
            bool is_slow = codes[index] >= ALL / 2;
            slow += is_slow;
            double time = 1 + abs((int)(codes[index] % 10) - 7);
            strategy_tell(strategy, index, is_slow ? slow_time * time : time);
            if (tells_cost)
                strategy_tell_cost(strategy, index, is_slow ? 10 : 1);
        }
        strategy_free(strategy);
    }
    return slow;
}

static void it_shuns_slow_compiles_unless_they_give_the_fast_kernels(void **state) {
    (void)state;
    assert_true(3 * count_slow_compiles(true, 1) < 2 * count_slow_compiles(false, 1));
    assert_true(count_slow_compiles(true, 0.5) > 3 * 60 / 2);
}

static void probes_go_on_only_while_they_pay(void **state) {
    (void)state;
    struct probe_policy policy = {0};
    assert_true(probe_policy_should_probe(&policy));
    probe_policy_record(&policy, 50000, 1000000, false);
    assert_false(probe_policy_should_probe(&policy));
    probe_policy_record(&policy, 0, 1000000, true);
    int probes = 0;
    for (; probe_policy_should_probe(&policy); probes++)
        probe_policy_record(&policy, 50000, 1000000, false);
    assert_in_range(probes, 24, 25); /* 0.97 s in hand, and each loses 0.04 s */
    probe_policy_record(&policy, 50000, 0, true);
    assert_true(probe_policy_should_probe(&policy));
    policy.is_distrusted = true;
    assert_false(probe_policy_should_probe(&policy));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_admitted_config_is_proposed_once),
        cmocka_unit_test(a_space_of_one_needs_no_param),
        cmocka_unit_test(only_the_seed_decides_a_random_order),
        cmocka_unit_test(a_random_order_is_the_released_one),
        cmocka_unit_test(it_finds_the_best_with_one_or_many_in_flight),
        cmocka_unit_test(it_leans_to_round_sizes_until_results_disagree),
        cmocka_unit_test(it_leans_to_usual_blocks_until_results_disagree),
        cmocka_unit_test(proposals_that_are_out_together_spread_over_the_space),
        cmocka_unit_test(strange_values_and_times_lose_no_config),
        cmocka_unit_test(it_learns_where_configs_fail),
        cmocka_unit_test(it_prefers_what_is_cheap_and_goes_beyond_it),
        cmocka_unit_test(suggestions_go_first_and_a_second_result_replaces_the_first),
        cmocka_unit_test(a_search_wants_more_while_it_makes_progress),
        cmocka_unit_test(only_a_late_and_unpromising_compile_is_given_up),
        cmocka_unit_test(it_shuns_slow_compiles_unless_they_give_the_fast_kernels),
        cmocka_unit_test(probes_go_on_only_while_they_pay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
