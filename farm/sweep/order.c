/* The order in which a sweep's misses are queued. */
#include "farm/sweep/state.h"

enum { SCOUT_REACH = 4096 };

static bool same_value(struct value a, struct value b) {
    return a.kind == b.kind &&
           (a.kind == VALUE_STRING ? strcmp(a.text, b.text) == 0 : a.integer == b.integer);
}

/* The one param in which two configs differ, or -1. */
static int only_difference(struct kwargs a, struct kwargs b) {
    int found = -1;
    for (size_t i = 0; i < a.count && a.count == b.count; i++) {
        if (same_value(a.items[i].value, b.items[i].value))
            continue;
        if (found >= 0)
            return -1;
        found = (int)i;
    }
    return found;
}

static void move_to(struct item_list list, size_t from, size_t to) {
    struct item *moved = list.items[from];
    memmove(&list.items[to + 1], &list.items[to], (from - to) * sizeof *list.items);
    list.items[to] = moved;
}

size_t order_scouts_first(const kfarm_sweep *sweep, struct item_list list) {
    size_t first = 0;
    for (size_t i = 0; i < list.count && i < SCOUT_REACH; i++)
        if (list.items[i]->target->is_reference)
            move_to(list, i, first++);
    if (first == list.count || list.items[first]->target->is_reference)
        return 0;
    struct arena arena = {0};
    struct kwargs base = spec_config(sweep->spec, list.items[first]->result.point, &arena);
    bool *is_tried = arena_alloc(&arena, base.count, sizeof *is_tried);
    size_t next = first + 1;
    for (size_t i = next; i < list.count && i < SCOUT_REACH; i++) {
        if (list.items[i]->target != list.items[first]->target)
            continue;
        int param =
            only_difference(base, spec_config(sweep->spec, list.items[i]->result.point, &arena));
        if (param >= 0 && !is_tried[param]) {
            is_tried[param] = true;
            move_to(list, i, next++);
        }
    }
    arena_free(&arena);
    return next - first;
}
