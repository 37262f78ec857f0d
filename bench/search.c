/* Replays a strategy on a table of full results, for bench/search.py:
 *
 *     search random|adaptive IN_FLIGHT SEEDS < TABLE
 *
 * The table is numbers: the time that is good enough, the count of params and the count of configs;
 * for each param, its count of values and the values; for each config, its code and its time.
 * For each seed this prints how many configs had been started when a good enough one came back. */
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "farm/search/strategy.h"

struct table {
    struct grid grid;
    double goal, *times;
};

/* A config that is being compiled and timed. */
struct flight {
    size_t index;
    double lands_at;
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
    for (size_t i = 0; i < table.grid.count; i++) {
        codes[i] = (uint64_t)read_number();
        table.times[i] = read_number();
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
            flights[flying++] = (struct flight){index, now + 0.5 + rng_unit(clock)};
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

int main(int argc, char **argv) {
    size_t width = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
    if (!width) {
        fputs("usage: search random|adaptive IN_FLIGHT SEEDS < TABLE\n", stderr);
        return 2;
    }
    struct arena arena = {0};
    struct table table = read_table(&arena);
    struct flight *flights = arena_alloc(&arena, width, sizeof *flights);
    struct strategy_options options = {.adapts = strcmp(argv[1], "random") != 0};
    for (; options.seed < strtoul(argv[3], NULL, 10); options.seed++) {
        struct strategy *strategy = strategy_create(&table.grid, &options);
        printf("%zu\n", replay(&table, strategy, flights, width, &(struct rng){~options.seed}));
        strategy_free(strategy);
    }
    arena_free(&arena);
    return 0;
}
