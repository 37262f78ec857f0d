/* Python's comparisons, and its operators on strings, lists and tuples. All the work that grows
 * with a value's size is counted here, so no expression can take long or fill the memory. */
#include <inttypes.h>
#include <string.h>

#include "farm/spec/expr/tree.h"

/* What a visit to the heap costs, next to an operator. */
enum { ALLOCATION_STEPS = 4 };

bool run_spend(struct run *run, uint64_t steps) {
    run->steps_left -= (int64_t)steps;
    return run->steps_left >= 0 ||
           run_fail(run, "the expression takes more than the limit of %d steps", EXPR_MAX_STEPS);
}

static void *allocate(struct run *run, uint64_t count, size_t item_size) {
    if (count > EXPR_MAX_ITEMS) {
        error_format(run->error, ERROR_INPUT, "the result has more than the limit of %d items",
                     EXPR_MAX_ITEMS);
        return NULL;
    }
    if (!run_spend(run, count + ALLOCATION_STEPS))
        return NULL;
    return arena_alloc(run->arena, count + 1, item_size);
}

struct datum *run_allocate(struct run *run, uint64_t count) {
    return allocate(run, count, sizeof(struct datum));
}

bool run_items(struct run *run, struct datum iterable, struct datum *list) {
    *list = iterable;
    if (datum_is_sequence(iterable))
        return true;
    if (iterable.kind != DATUM_STRING)
        return run_fail(run, "expected a list, not %s", datum_kind_name(iterable));
    struct datum *items = run_allocate(run, iterable.count);
    if (!items || !run_spend(run, iterable.count))
        return false;
    size_t count = 0;
    for (const char *at = iterable.text, *end = at; *at; at = end) {
        while ((*++end & 0xc0) == 0x80)
            continue;
        items[count++] = datum_string(arena_copy(run->arena, at, (size_t)(end - at)));
    }
    *list = datum_list(items, count);
    return true;
}

bool run_index(struct run *run, struct datum sequence, struct datum index, struct datum *result) {
    if (!run_items(run, sequence, &sequence))
        return false;
    if (!datum_is_integer(index))
        return run_fail(run, "an index must be an integer, not %s", datum_kind_name(index));
    int64_t at = index.integer < 0 ? index.integer + sequence.count : index.integer;
    if (at < 0 || at >= sequence.count)
        return run_fail(run, "index %" PRId64 " is out of range for a length of %u", index.integer,
                        sequence.count);
    *result = sequence.items[at];
    return true;
}

/* `times` copies of `a`, then `b`. */
static bool join(struct run *run, struct datum a, int64_t times, struct datum b,
                 struct datum *result) {
    if (times < 0 || !a.count)
        times = 0;
    uint64_t count = times > EXPR_MAX_ITEMS ? UINT64_MAX : (uint64_t)times * a.count + b.count;
    size_t size = a.kind == DATUM_STRING ? 1 : sizeof(struct datum);
    char *to = allocate(run, count, size);
    if (!to)
        return false;
    *result = (struct datum){a.kind, (uint32_t)count, .text = to};
    for (; times; times--)
        to = mempcpy(to, a.text, a.count * size);
    if (b.count)
        memcpy(to, b.text, b.count * size);
    return true;
}

bool run_combine(struct run *run, enum op op, struct datum a, struct datum b,
                 struct datum *result) {
    if (op == OP_ADD && a.kind == b.kind)
        return join(run, a, 1, b, result);
    if (op == OP_MULTIPLY && datum_is_integer(b))
        return join(run, a, b.integer, datum_list(NULL, 0), result);
    if (op == OP_MULTIPLY && datum_is_integer(a))
        return join(run, b, a.integer, datum_list(NULL, 0), result);
    return run_mismatch(run, op, a, b);
}

/* `order` is negative, zero or positive. */
static bool order_satisfies(enum op op, int order) {
    if (order == 0)
        return op == OP_EQUAL || op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    if (order < 0)
        return op == OP_NOT_EQUAL || op == OP_LESS || op == OP_LESS_EQUAL;
    return op == OP_NOT_EQUAL || op == OP_GREATER || op == OP_GREATER_EQUAL;
}

/* A long double holds every integer and every float exactly. */
static bool compare_numbers(enum op op, struct datum left, struct datum right) {
    long double a = left.kind == DATUM_FLOAT ? left.real : (long double)left.integer;
    long double b = right.kind == DATUM_FLOAT ? right.real : (long double)right.integer;
    return a < b || a >= b ? order_satisfies(op, (a > b) - (a < b)) : op == OP_NOT_EQUAL;
}

static bool compare_sequences(struct run *run, enum op op, struct datum a, struct datum b,
                              bool *holds) {
    for (size_t i = 0; i < a.count && i < b.count; i++) {
        bool same;
        if (!run_spend(run, 1) || !run_compare(run, OP_EQUAL, a.items[i], b.items[i], &same))
            return false;
        if (same)
            continue;
        *holds = op == OP_NOT_EQUAL;
        return op == OP_EQUAL || op == OP_NOT_EQUAL ||
               run_compare(run, op, a.items[i], b.items[i], holds);
    }
    *holds = order_satisfies(op, (a.count > b.count) - (a.count < b.count));
    return true;
}

static bool search(struct run *run, enum op op, struct datum a, struct datum b, bool *holds) {
    bool found = false;
    if (a.kind == DATUM_STRING && b.kind == DATUM_STRING) {
        if (!run_spend(run, b.count))
            return false;
        found = strstr(b.text, a.text) != NULL;
    } else if (datum_is_sequence(b)) {
        for (size_t i = 0; i < b.count && !found; i++)
            if (!run_spend(run, 1) || !run_compare(run, OP_EQUAL, a, b.items[i], &found))
                return false;
    } else {
        return run_mismatch(run, op, a, b);
    }
    *holds = found == (op == OP_IN);
    return true;
}

bool run_compare(struct run *run, enum op op, struct datum a, struct datum b, bool *holds) {
    if (op == OP_IN || op == OP_NOT_IN)
        return search(run, op, a, b, holds);
    if (datum_is_integer(a) && datum_is_integer(b)) {
        *holds = order_satisfies(op, (a.integer > b.integer) - (a.integer < b.integer));
    } else if (datum_is_number(a) && datum_is_number(b)) {
        *holds = compare_numbers(op, a, b);
    } else if (a.kind != b.kind) {
        *holds = op == OP_NOT_EQUAL;
        return op == OP_EQUAL || op == OP_NOT_EQUAL || run_mismatch(run, op, a, b);
    } else if (a.kind == DATUM_STRING) {
        *holds = order_satisfies(op, strcmp(a.text, b.text));
        return run_spend(run, a.count / sizeof a);
    } else {
        return compare_sequences(run, op, a, b, holds);
    }
    return true;
}
