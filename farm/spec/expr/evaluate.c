/* Walks a resolved tree. */
#include "farm/spec/expr/tree.h"

enum { ARGS_ON_STACK = 4 };

struct collected {
    struct datum *items;
    size_t count, capacity;
};

/* Most operands are leaves, and skipping the call for them halves the time to enumerate. */
static inline bool operand(struct run *run, const struct node *node, struct datum *result) {
    run->steps_left--;
    if (node->op == OP_SLOT)
        *result = run->slots[node->slot];
    else if (node->op == OP_CONSTANT)
        *result = node->constant;
    else
        return expr_run(run, node, result);
    return true;
}

static bool run_kids(struct run *run, const struct node *node, struct datum *results) {
    for (size_t i = 0; i < node->count; i++)
        if (!operand(run, node->kids[i], &results[i]))
            return false;
    run->offset = node->offset;
    return true;
}

static bool collect(struct run *run, struct collected *list, struct datum item) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->count + 8;
        if (capacity > EXPR_MAX_ITEMS)
            capacity = list->count < EXPR_MAX_ITEMS ? EXPR_MAX_ITEMS : list->count + 1;
        struct datum *items = run_allocate(run, capacity);
        if (!items)
            return false;
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        *list = (struct collected){items, list->count, capacity};
    }
    list->items[list->count++] = item;
    return true;
}

static bool run_clause(struct run *run, const struct node *node, struct collected *list) {
    struct datum datum;
    if (node->op != OP_FOR && node->op != OP_FILTER)
        return operand(run, node, &datum) && collect(run, list, datum);
    if (!operand(run, node->kids[0], &datum))
        return false;
    if (node->op == OP_FILTER)
        return !datum_truth(datum) || run_clause(run, node->kids[1], list);
    run->offset = node->offset;
    if (!run_items(run, datum, &datum))
        return false;
    for (size_t i = 0; i < datum.count; i++) {
        run->locals[node->slot] = datum.items[i];
        if (!run_spend(run, 1) || !run_clause(run, node->kids[1], list))
            return false;
    }
    return true;
}

static bool run_comprehension(struct run *run, const struct node *node, struct datum *result) {
    struct collected list = {0};
    bool ok = run_clause(run, node->kids[0], &list);
    *result = datum_list(list.items, list.count);
    return ok;
}

static bool run_sequence(struct run *run, const struct node *node, struct datum *result) {
    struct datum *items = run_allocate(run, node->count);
    *result = datum_list(items, node->count);
    result->kind = node->op == OP_LIST ? DATUM_LIST : DATUM_TUPLE;
    return items && run_kids(run, node, items);
}

static bool run_function(struct run *run, const struct node *node, struct datum *result) {
    struct datum few[ARGS_ON_STACK];
    struct datum *args = node->count <= ARGS_ON_STACK ? few : run_allocate(run, node->count);
    return args && run_kids(run, node, args) &&
           run_call(run, node->function, datum_list(args, node->count), result);
}

static bool run_series(struct run *run, const struct node *node, struct datum *result) {
    size_t i = 0;
    do {
        if (!operand(run, node->kids[i], result))
            return false;
    } while (++i < node->count && datum_truth(*result) == (node->op == OP_AND));
    return true;
}

static bool run_chain(struct run *run, const struct node *node, struct datum *result) {
    struct datum left, right;
    bool holds = true;
    if (!operand(run, node->kids[0], &left))
        return false;
    for (size_t i = 1; i < node->count && holds; i++, left = right) {
        if (!operand(run, node->kids[i], &right))
            return false;
        run->offset = node->kids[i]->relation_offset;
        if (!run_compare(run, node->kids[i]->relation, left, right, &holds))
            return false;
    }
    *result = datum_bool(holds);
    return true;
}

static bool run_operator(struct run *run, const struct node *node, struct datum *result) {
    struct datum a, b;
    if (!operand(run, node->kids[0], &a) || (node->count == 2 && !operand(run, node->kids[1], &b)))
        return false;
    run->offset = node->offset;
    if (node->count != 2)
        return run_unary(run, node->op, a, result);
    return node->op == OP_INDEX ? run_index(run, a, b, result)
                                : run_binary(run, node->op, a, b, result);
}

bool expr_run(struct run *run, const struct node *node, struct datum *result) {
    switch (node->op) {
    case OP_CONSTANT:
    case OP_SLOT:
        return operand(run, node, result);
    case OP_LOCAL:
        *result = run->locals[node->slot];
        return true;
    case OP_LIST:
    case OP_TUPLE:
        return run_sequence(run, node, result);
    case OP_COMPREHENSION:
        return run_comprehension(run, node, result);
    case OP_CALL:
        return run_function(run, node, result);
    case OP_CHOICE:
        return operand(run, node->kids[1], result) &&
               operand(run, node->kids[datum_truth(*result) ? 0 : 2], result);
    case OP_AND:
    case OP_OR:
        return run_series(run, node, result);
    case OP_COMPARE:
        return run_chain(run, node, result);
    default:
        return run_operator(run, node, result);
    }
}

bool expr_evaluate(const struct expr *expr, struct expr_context *context, struct datum *result,
                   struct error *error) {
    struct datum locals[EXPR_MAX_LOCALS];
    struct run run = {context->slots, locals, context->arena, error, EXPR_MAX_STEPS, 0};
    bool ok = operand(&run, expr->root, result);
    context->steps += (uint64_t)(EXPR_MAX_STEPS - run.steps_left);
    if (!ok)
        expr_locate(error, expr->text, run.offset);
    return ok;
}
