/* Replays a strategy on a table of full results, for bench/search.py:
 *
 *     search random|adaptive IN_FLIGHT SEEDS < TABLE
 *     search timed|timed-plain WORKERS SEEDS BUDGET|auto [INDEX...] < TABLE
 *
 * The table is numbers: the time that is good enough, the count of params and the count of configs;
 * for each param, its count of values and the values; for each config, its code, its time, the
 * seconds that it took to compile, and 1 if it failed to compile or else 0.
 *
 * For each seed, the first form prints how many configs had been started when a good enough one
 * came back. The second keeps a clock, and prints the seconds until then ("inf" if never), the
 * seconds until the search ended, the best time and the count of configs. Each INDEX is suggested
 * to the strategy. `timed-plain` has no probe, ignores what compiles cost, and waits for all. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "base/mem.h"
#include "farm/search/strategy.h"

struct table {
    struct grid grid;
    double goal, *times, *compile_s;
    bool *rejected;
};

/* A config that is being compiled and timed. */
struct flight {
    size_t index;
    double lands_at;
    double proposed_at; /* in a timed replay */
};

static double read_number(void) {
    char word[64], *end = word;
    double number = scanf("%63s", word) == 1 ? strtod(word, &end) : 0;
    if (end == word) {
        fputs("search: the table is malformed\n", stderr);
        exit(2);
    }
    return number;
}

static void read_params(struct grid *grid, size_t count, struct arena *arena) {
    struct grid_param *params = arena_alloc(arena, count, sizeof *params);
    for (size_t i = 0; i < count; i++) {
        size_t rows = (size_t)read_number();
        double *values = arena_alloc(arena, rows, sizeof *values);
        for (size_t row = 0; row < rows; row++)
            values[row] = read_number();
        for (size_t earlier = 0; earlier < grid->param_count; earlier++)
            params[earlier].stride *= rows;
        if (rows > 1)
            params[grid->param_count++] = (struct grid_param){1, rows, values};
    }
    grid->params = params;
}

static struct table read_table(struct arena *arena) {
    struct table table = {.goal = read_number()};
    size_t param_count = (size_t)read_number();
    table.grid.count = (size_t)read_number();
    read_params(&table.grid, param_count, arena);
    uint64_t *codes = arena_alloc(arena, table.grid.count, sizeof *codes);
    table.times = arena_alloc(arena, table.grid.count, sizeof *table.times);
    table.compile_s = arena_alloc(arena, table.grid.count, sizeof *table.compile_s);
    table.rejected = arena_alloc(arena, table.grid.count, sizeof *table.rejected);
    for (size_t i = 0; i < table.grid.count; i++) {
        codes[i] = (uint64_t)read_number();
        table.times[i] = read_number();
        table.compile_s[i] = read_number();
        table.rejected[i] = read_number() != 0;
    }
    table.grid.codes = codes;
    return table;
}

/* Each takes from a half to one and a half units of time, so results come back out of order. */
static size_t replay(const struct table *table, struct strategy *strategy, struct flight *flights,
                     size_t width, struct rng *clock) {
    size_t started = 0, flying = 0, index;
    for (double now = 0;;) {
        for (; flying < width && (index = strategy_propose(strategy)) != GRID_NONE; started++)
            flights[flying++] =
                (struct flight){.index = index, .lands_at = now + 0.5 + rng_unit(clock)};
        struct flight *next = flights;
        for (size_t i = 1; i < flying; i++)
            next = flights[i].lands_at < next->lands_at ? &flights[i] : next;
        if (!flying || table->times[next->index] <= table->goal)
            return started;
        now = next->lands_at;
        strategy_tell(strategy, next->index, table->times[next->index]);
        *next = flights[--flying];
    }
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct timed_run {
    size_t workers, budget; /* a budget of 0 is `auto` */
    bool is_plain;
};

/* As farm/tune/search.c runs a search. Times in the table are milliseconds, and the GPU launches
 * each config 7 times while the workers go on. Every compile pays for a probe, and the probe sees
 * every failure to compile. */
static void replay_timed(const struct table *table, struct strategy *strategy,
                         struct timed_run run) {
    const double probe_s = run.is_plain ? 0 : 0.06, tick_s = 0.05, load_s = 0.005;
    const size_t room = run.workers + run.workers / 4 + 1;
    struct flight *flights = mem_zeroed(room, sizeof *flights);
    double *free_at = mem_zeroed(run.workers, sizeof *free_at);
    ARRAY(double) compiles = {0};
    size_t tried = 0, flying = 0, index;
    double now = 0, best = INFINITY, reached_s = INFINITY;
    for (;;) {
        while (flying < room && (run.budget ? tried < run.budget : strategy_wanted(strategy) > 0) &&
               (index = strategy_propose(strategy)) != GRID_NONE) {
            qsort(free_at, run.workers, sizeof *free_at, ascending);
            double start = fmax(now, free_at[0]);
            bool is_doomed = table->rejected[index] && !run.is_plain;
            free_at[0] = start + probe_s + (is_doomed ? 0 : table->compile_s[index]);
            flights[flying++] = (struct flight){index, free_at[0], now};
            tried++;
        }
        struct flight *next = flights;
        bool gives_up = flying < room && !run.is_plain && compiles.count;
        for (size_t i = 0; i < flying; i++) {
            next = flights[i].lands_at < next->lands_at ? &flights[i] : next;
            gives_up =
                gives_up &&
                strategy_gives_up(strategy, flights[i].index,
                                  (struct wait_times){now - flights[i].proposed_at,
                                                      compiles.items[compiles.count / 2], now});
        }
        if (!flying || gives_up)
            break;
        if (flying < room && next->lands_at > now + tick_s) {
            now += tick_s;
            continue;
        }
        double time = table->times[next->index];
        now = fmax(now, next->lands_at) + (isinf(time) ? 0 : load_s + 7 * time / 1e3);
        best = fmin(best, time);
        reached_s = time <= table->goal ? fmin(reached_s, now) : reached_s;
        if (!table->rejected[next->index]) {
            ARRAY_PUSH(compiles, next->lands_at - next->proposed_at);
            qsort(compiles.items, compiles.count, sizeof *compiles.items, ascending);
        }
        strategy_tell(strategy, next->index, time);
        if (!table->rejected[next->index] && !run.is_plain)
            strategy_tell_cost(strategy, next->index, table->compile_s[next->index]);
        *next = flights[--flying];
    }
    printf("%g %g %g %zu\n", reached_s, now, best, tried);
    free(compiles.items);
    free(free_at);
    free(flights);
}

int main(int argc, char **argv) {
    bool is_timed = argc >= 5 && strncmp(argv[1], "timed", strlen("timed")) == 0;
    size_t width = argc == 4 || is_timed ? strtoul(argv[2], NULL, 10) : 0;
    if (!width) {
        fputs("usage: search random|adaptive IN_FLIGHT SEEDS < TABLE\n"
              "       search timed|timed-plain WORKERS SEEDS BUDGET|auto [INDEX...] < TABLE\n",
              stderr);
        return 2;
    }
    struct arena arena = {0};
    struct table table = read_table(&arena);
    struct flight *flights = arena_alloc(&arena, width, sizeof *flights);
    struct strategy_options options = {.adapts = strcmp(argv[1], "random") != 0};
    for (; options.seed < strtoul(argv[3], NULL, 10); options.seed++) {
        struct strategy *strategy = strategy_create(&table.grid, &options);
        for (int i = 5; i < argc; i++)
            strategy_suggest(strategy, strtoul(argv[i], NULL, 10) % table.grid.count);
        if (is_timed)
            replay_timed(&table, strategy,
                         (struct timed_run){width, strtoul(argv[4], NULL, 10),
                                            strcmp(argv[1], "timed-plain") == 0});
        else
            printf("%zu\n", replay(&table, strategy, flights, width, &(struct rng){~options.seed}));
        strategy_free(strategy);
    }
    arena_free(&arena);
    return 0;
}
