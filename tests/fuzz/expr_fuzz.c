#include "farm/spec/expr/expr.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct scope scope = {.names = {(const char *const[]){"a", "b", "c"}, 3}};
    const struct datum slots[] = {datum_int(-1), datum_int(INT64_MIN), datum_int(INT64_MAX)};
    struct arena arena = {0};
    struct error error = {0};
    struct datum result;
    struct expr_context context = {.slots = slots, .arena = &arena};
    const struct expr *expr = expr_compile(arena_copy(&arena, data, size), &scope, &arena, &error);
    if (expr && expr_evaluate(expr, &context, &result, &error))
        datum_words(result);
    else
        assert(error.kind == ERROR_INPUT && error.message[0]);
    arena_free(&arena);
    return 0;
}
