/* Evaluates each line of its input, with a = 7, b = -3 and x = 2.5. Prints each result as Python
 * would write it, or "!" and the error. */
#include <locale.h>
#include <stdio.h>

#include "farm/spec/expr/expr.h"

static void put_datum(struct buf *out, struct datum datum) {
    if (datum.kind == DATUM_STRING) {
        buf_printf(out, "'%s'", datum.text);
    } else if (datum.kind == DATUM_BOOL) {
        buf_puts(out, datum.integer ? "True" : "False");
    } else if (datum_is_number(datum)) {
        value_format(out, datum_value(datum));
    } else {
        buf_putc(out, datum.kind == DATUM_LIST ? '[' : '(');
        for (size_t i = 0; i < datum.count; i++) {
            buf_puts(out, i ? ", " : "");
            put_datum(out, datum.items[i]);
        }
        buf_puts(out, datum.kind == DATUM_LIST ? "]" : datum.count == 1 ? ",)" : ")");
    }
}

int main(void) {
    const struct scope scope = {.names = {(const char *const[]){"a", "b", "x"}, 3}};
    const struct datum slots[] = {datum_int(7), datum_int(-3), datum_float(2.5)};
    char *line = NULL;
    size_t capacity = 0;
    setlocale(LC_ALL, "");
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        struct arena arena = {0};
        struct buf out = {0};
        struct error error;
        struct datum result;
        struct expr_context context = {.slots = slots, .arena = &arena};
        line[size - 1] = '\0';
        const struct expr *expr = expr_compile(line, &scope, &arena, &error);
        if (expr && expr_evaluate(expr, &context, &result, &error))
            put_datum(&out, result);
        else
            buf_printf(&out, "!%s", error.message);
        puts(buf_text(&out));
        buf_free(&out);
        arena_free(&arena);
    }
    free(line);
    return 0;
}
