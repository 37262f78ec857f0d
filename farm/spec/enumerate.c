/* Finds the valid combinations, depth first. Each condition is applied as soon as its names are
 * bound, so a rejected prefix costs nothing more. A condition that cannot be worked out, say for a
 * division by zero, is an error only where no other condition rejects the combination: one
 * condition can then guard another, whatever the order of the names. */
#include <string.h>

#include "farm/spec/space.h"

struct test {
    struct formula formula;
    uint64_t rejections;
};

struct walk {
    const struct space *space;
    struct space *found; /* null to stop at the first valid config */
    const struct product *params;
    const struct field *field;
    struct test *tests;                    /* by the slots that they need, then as written */
    size_t tests_from[EXPR_MAX_SLOTS + 2]; /* the first that needs so many slots, or more */
    struct binding binding;
    struct expr_context context;
    struct arena scratch;
    uint64_t tried;
    bool has_config;
};

enum verdict { VERDICT_PASS, VERDICT_REJECT, VERDICT_STOP };

static bool over_limit(struct walk *walk, int limit, const char *what, const char *advice) {
    return field_fail(walk->field, walk->binding.error,
                      "the space is too large: more than the limit of %d %s; %s", limit, what,
                      advice);
}

static bool over_point_limit(struct walk *walk, const char *what) {
    return over_limit(walk, SPACE_MAX_POINTS, what, "list fewer values or add conditions");
}

static enum verdict over_work_limit(struct walk *walk, int limit, const char *what) {
    over_limit(walk, limit, what, "list fewer values, or put first the params that conditions use");
    return VERDICT_STOP;
}

/* Applies the tests that need from `least` to `most` slots. */
static enum verdict apply(struct walk *walk, size_t least, size_t most,
                          const struct test **broken) {
    if (++walk->tried > SPACE_MAX_TRIED)
        return over_work_limit(walk, SPACE_MAX_TRIED, "combinations to try");
    for (size_t i = walk->tests_from[least]; i < walk->tests_from[most + 1]; i++) {
        struct test *test = &walk->tests[i];
        struct datum result;
        bool ok = expr_evaluate(test->formula.expr, &walk->context, &result, NULL);
        if (walk->scratch.blocks)
            arena_free(&walk->scratch);
        if (walk->context.steps > SPACE_MAX_STEPS)
            return over_work_limit(walk, SPACE_MAX_STEPS, "steps to apply the conditions");
        if (!ok && !*broken)
            *broken = test;
        if (ok && !datum_truth(result)) {
            test->rejections++;
            return VERDICT_REJECT;
        }
    }
    return VERDICT_PASS;
}

static bool visit(struct walk *walk, const struct product *product, size_t level,
                  uint64_t combination, const struct test *broken);

static bool reach_config(struct walk *walk, uint64_t config, const struct test *broken) {
    struct datum unused;
    if (broken)
        return formula_datum(broken->formula, &walk->binding, &unused);
    walk->has_config = true;
    if (!walk->found)
        return false;
    if (walk->found->configs.count == SPACE_MAX_POINTS)
        return over_point_limit(walk, "valid configs");
    ARRAY_PUSH(walk->found->configs, config);
    return true;
}

static bool reach_problem(struct walk *walk, uint64_t problem, const struct test *broken) {
    struct space *space = walk->found;
    if (space->valid_problems.count == SPACE_MAX_POINTS)
        return over_point_limit(walk, "problems");
    ARRAY_PUSH(space->valid_problems, problem);
    ARRAY_PUSH(space->first_points, space->configs.count);
    return visit(walk, walk->params, 0, 0, broken);
}

/* False stops the whole walk. */
static bool visit(struct walk *walk, const struct product *product, size_t level,
                  uint64_t combination, const struct test *broken) {
    if (level == product->count)
        return product == walk->params ? reach_config(walk, combination, broken)
                                       : reach_problem(walk, combination, broken);
    const struct axis *axis = &product->axes[level];
    for (size_t row = 0; row < axis->count; row++) {
        const struct test *broken_here = broken;
        for (size_t i = 0; i < axis->width; i++)
            walk->binding.slots[axis->slot + i] = axis->rows[row * axis->width + i];
        enum verdict verdict = apply(walk, axis->slot + 1, axis->slot + axis->width, &broken_here);
        if (verdict == VERDICT_STOP ||
            (verdict == VERDICT_PASS &&
             !visit(walk, product, level + 1, combination * axis->count + row, broken_here)))
            return false;
    }
    return true;
}

static struct walk *walk_new(const struct space *space, const struct product *params,
                             const struct field *field, struct error *error) {
    struct walk *walk = mem_zeroed(1, sizeof *walk);
    walk->space = space;
    walk->params = params;
    walk->field = field;
    walk->binding.names = space_names(space);
    walk->binding.arena = &walk->scratch;
    walk->binding.error = error;
    walk->context = (struct expr_context){.slots = walk->binding.slots, .arena = &walk->scratch};

    /* A counting sort. */
    size_t next[EXPR_MAX_SLOTS + 2];
    walk->tests = mem_zeroed(space->conditions.count + 1, sizeof *walk->tests);
    for (size_t i = 0; i < space->conditions.count; i++)
        walk->tests_from[expr_slots_needed(space->conditions.items[i].expr) + 1]++;
    for (size_t i = 1; i < COUNT_OF(next); i++)
        walk->tests_from[i] += walk->tests_from[i - 1];
    memcpy(next, walk->tests_from, sizeof next);
    for (size_t i = 0; i < space->conditions.count; i++) {
        struct formula condition = space->conditions.items[i];
        walk->tests[next[expr_slots_needed(condition.expr)]++].formula = condition;
    }
    return walk;
}

static void walk_free(struct walk *walk) {
    arena_free(&walk->scratch);
    free(walk->tests);
    free(walk);
}

static bool fits_in_a_number(const struct product *product) {
    uint64_t total = 1;
    for (size_t i = 0; i < product->count; i++)
        if (__builtin_mul_overflow(total, product->axes[i].count, &total))
            return false;
    return true;
}

static bool fail_empty(const struct walk *walk) {
    const struct test *strictest = walk->tests;
    for (size_t i = 1; i < walk->space->conditions.count; i++)
        if (walk->tests[i].rejections > strictest->rejections)
            strictest = &walk->tests[i];
    return field_fail(strictest->formula.field, walk->binding.error,
                      "no config%s meets the conditions; this one rejects the most: \"%.200s\"",
                      walk->space->narrowed ? " that is left after narrowing" : "",
                      json_string_value(strictest->formula.field->json));
}

bool space_enumerate(struct space *space, const struct field *field, struct error *error) {
    if (!fits_in_a_number(&space->problems) || !fits_in_a_number(&space->params))
        return field_fail(field, error,
                          "the space is too large: more than the limit of 2**64 combinations");
    struct walk *walk = walk_new(space, &space->params, field, error);
    walk->found = space;
    const struct test *broken = NULL;
    enum verdict verdict = apply(walk, 0, 0, &broken);
    bool ok = verdict == VERDICT_REJECT ||
              (verdict == VERDICT_PASS && visit(walk, &space->problems, 0, 0, broken));
    ok = ok && (walk->has_config || fail_empty(walk));
    ARRAY_PUSH(space->first_points, space->configs.count);
    walk_free(walk);
    return ok;
}

bool space_bind_first_written(const struct space *space, struct datum *slots) {
    struct walk *walk = walk_new(space, &space->written_params, NULL, NULL);
    memcpy(walk->binding.slots, slots, space->problem_name_count * sizeof *slots);
    visit(walk, walk->params, 0, 0, NULL);
    bool found = walk->has_config;
    if (found)
        memcpy(slots, walk->binding.slots, space->name_count * sizeof *slots);
    walk_free(walk);
    return found;
}

size_t space_problem_of(const struct space *space, size_t point) {
    size_t low = 0, high = space->valid_problems.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (space->first_points.items[middle] <= point)
            low = middle;
        else
            high = middle;
    }
    return low;
}

void product_bind(const struct product *product, uint64_t combination, struct datum *slots) {
    for (size_t level = product->count; level-- > 0;) {
        const struct axis *axis = &product->axes[level];
        const struct datum *row = axis->rows + combination % axis->count * axis->width;
        combination /= axis->count;
        for (size_t i = 0; i < axis->width; i++)
            slots[axis->slot + i] = row[i];
    }
}
