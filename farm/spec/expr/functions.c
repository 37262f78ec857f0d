/* The functions that an expression may call. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "farm/spec/expr/tree.h"
#include "farm/spec/words.h"

#define FUNCTION(name)                                                                             \
    static bool name(struct run *run, __attribute__((unused)) const struct function *self,         \
                     struct datum args, struct datum *result)

/* What calling a function costs, next to an operator. */
enum { CALL_STEPS = 3, FORMATTING_STEPS = 200 };

static bool require_integers(struct run *run, const struct function *self, struct datum args) {
    for (size_t i = 0; i < args.count; i++)
        if (!datum_is_integer(args.items[i]))
            return run_fail(run, "%s() takes integers, not %s", self->name,
                            datum_kind_name(args.items[i]));
    return true;
}

static bool to_integer(struct run *run, struct datum number, struct datum *result) {
    *result = datum_int(0);
    if (datum_truncate(number, &result->integer))
        return true;
    return isnan(number.real) ? run_fail(run, "nan is not an integer") : run_overflow(run);
}

FUNCTION(call_range) {
    if (!require_integers(run, self, args))
        return false;
    int64_t start = args.count > 1 ? args.items[0].integer : 0;
    int64_t stop = args.items[args.count > 1].integer;
    int64_t step = args.count > 2 ? args.items[2].integer : 1;
    if (step == 0)
        return run_fail(run, "the step of range() is 0");
    /* Unsigned, because the distance may pass INT64_MAX. */
    uint64_t count = 0, from = (uint64_t)start, to = (uint64_t)stop, by = (uint64_t)step;
    if (step > 0 ? start < stop : start > stop)
        count = 1 + (step > 0 ? (to - from - 1) / by : (from - to - 1) / -by);
    struct datum *items = run_allocate(run, count);
    for (uint64_t i = 0; items && i < count; i++)
        items[i] = datum_int((int64_t)(from + i * by));
    *result = datum_list(items, count);
    return items != NULL;
}

FUNCTION(call_list) {
    bool ok = run_items(run, args.count ? args.items[0] : datum_list(NULL, 0), result);
    result->kind = DATUM_LIST;
    return ok;
}

FUNCTION(call_len) {
    bool ok = run_items(run, args.items[0], &args);
    *result = datum_int(args.count);
    return ok;
}

FUNCTION(call_extreme) {
    enum op better = strcmp(self->name, "min") == 0 ? OP_LESS : OP_GREATER;
    if (args.count == 1 && !run_items(run, args.items[0], &args))
        return false;
    if (!args.count)
        return run_fail(run, "%s() of an empty list", self->name);
    *result = args.items[0];
    for (size_t i = 1; i < args.count; i++) {
        bool wins;
        if (!run_spend(run, 1) || !run_compare(run, better, args.items[i], *result, &wins))
            return false;
        if (wins)
            *result = args.items[i];
    }
    return true;
}

FUNCTION(call_sum) {
    *result = args.count > 1 ? args.items[1] : datum_int(0);
    if (!run_items(run, args.items[0], &args))
        return false;
    for (size_t i = 0; i < args.count; i++)
        if (!run_spend(run, 1) || !run_binary(run, OP_ADD, *result, args.items[i], result))
            return false;
    return true;
}

FUNCTION(call_any_or_all) {
    bool decisive = strcmp(self->name, "any") == 0;
    if (!run_items(run, args.items[0], &args))
        return false;
    size_t i = 0;
    while (i < args.count && datum_truth(args.items[i]) != decisive)
        i++;
    *result = datum_bool(i < args.count ? decisive : !decisive);
    return run_spend(run, i);
}

FUNCTION(call_bool) {
    (void)run;
    *result = datum_bool(datum_truth(args.items[0]));
    return true;
}

FUNCTION(call_abs) {
    bool negative = signbit(datum_real(args.items[0]));
    return run_unary(run, negative ? OP_NEGATE : OP_PLUS, args.items[0], result);
}

FUNCTION(call_pow) {
    return run_binary(run, OP_POWER, args.items[0], args.items[1], result);
}

FUNCTION(call_rounding) {
    struct datum number = args.items[0];
    if (number.kind == DATUM_FLOAT)
        number.real = self->real(number.real);
    return to_integer(run, number, result);
}

FUNCTION(call_real) {
    double number = datum_real(args.items[0]);
    *result = datum_float(self->real ? self->real(number) : number);
    if (isfinite(result->real) || isnan(number) || (isinf(number) && isinf(result->real)))
        return true;
    return run_fail(run, "%s(%s) has no finite value", self->name, datum_words(args.items[0]).text);
}

/* Rounds the exact decimal value, as printing does. */
static double round_real(double real, int64_t digits) {
    enum { MOST_DIGITS = 330 };
    if (!isfinite(real) || digits > MOST_DIGITS)
        return real;
    if (digits < 0) {
        long double unit = powl(10, digits < -MOST_DIGITS ? MOST_DIGITS : -digits);
        return (double)(nearbyintl(real / unit) * unit);
    }
    char text[2 * MOST_DIGITS];
    snprintf(text, sizeof text, "%.*f", (int)digits, real);
    return strtod(text, NULL); /* both follow the same locale */
}

static bool round_integer(struct run *run, int64_t integer, int64_t digits, struct datum *result) {
    long double unit = powl(10, digits >= 0 ? 0 : digits < -20 ? 20 : -digits);
    long double rounded = integer - remainderl(integer, unit);
    if (rounded < -0x1p63L || rounded >= 0x1p63L)
        return run_overflow(run);
    *result = datum_int((int64_t)rounded);
    return true;
}

FUNCTION(call_round) {
    if (args.count == 1)
        return call_rounding(run, self, args, result);
    struct datum number = args.items[0], digits = args.items[1];
    if (!require_integers(run, self, datum_list(&digits, 1)) || !run_spend(run, FORMATTING_STEPS))
        return false;
    if (number.kind != DATUM_FLOAT)
        return round_integer(run, number.integer, digits.integer, result);
    *result = datum_float(round_real(number.real, digits.integer));
    return true;
}

FUNCTION(call_cdiv) {
    struct datum quotient, remainder;
    return run_binary(run, OP_FLOOR_DIVIDE, args.items[0], args.items[1], &quotient) &&
           run_binary(run, OP_MODULO, args.items[0], args.items[1], &remainder) &&
           to_integer(run, quotient, &quotient) &&
           run_binary(run, OP_ADD, quotient, datum_bool(datum_truth(remainder)), result);
}

FUNCTION(call_next_power_of_2) {
    if (!require_integers(run, self, args))
        return false;
    int64_t number = args.items[0].integer;
    int bits = number > 1 ? 64 - __builtin_clzll((uint64_t)number - 1) : 0;
    return run_binary(run, OP_SHIFT_LEFT, datum_int(1), datum_int(bits), result);
}

static const struct function functions[] = {
    {"range", 1, 3, .call = call_range},
    {"list", 0, 1, .call = call_list},
    {"len", 1, 1, .call = call_len},
    {"min", 1, SIZE_MAX, .call = call_extreme},
    {"max", 1, SIZE_MAX, .call = call_extreme},
    {"sum", 1, 2, .call = call_sum},
    {"any", 1, 1, .call = call_any_or_all},
    {"all", 1, 1, .call = call_any_or_all},
    {"bool", 1, 1, .call = call_bool},
    {"abs", 1, 1, .numbers_only = true, .call = call_abs},
    {"pow", 2, 2, .numbers_only = true, .call = call_pow},
    {"int", 1, 1, .numbers_only = true, .call = call_rounding, .real = trunc},
    {"float", 1, 1, .numbers_only = true, .call = call_real},
    {"round", 1, 2, .numbers_only = true, .call = call_round, .real = nearbyint},
    {"cdiv", 2, 2, .numbers_only = true, .call = call_cdiv},
    {"next_power_of_2", 1, 1, .call = call_next_power_of_2},
    {"ceil", 1, 1, .in_math = true, .numbers_only = true, .call = call_rounding, .real = ceil},
    {"floor", 1, 1, .in_math = true, .numbers_only = true, .call = call_rounding, .real = floor},
    {"log2", 1, 1, .in_math = true, .numbers_only = true, .call = call_real, .real = log2},
    {"sqrt", 1, 1, .in_math = true, .numbers_only = true, .call = call_real, .real = sqrt},
};

const struct function *function_find(const char *name, struct error *error) {
    bool in_math = text_starts_with(name, "math.");
    const char *word = in_math ? name + strlen("math.") : name, *known[COUNT_OF(functions)];
    size_t count = 0;
    for (const struct function *at = functions; at < functions + COUNT_OF(functions); at++) {
        if (in_math && !at->in_math)
            continue;
        if (strcmp(at->name, word) == 0)
            return at;
        known[count++] = at->name;
    }
    error_format(error, ERROR_INPUT, "unknown function '%s'%s", name,
                 word_hint(word, (struct strings){known, count}).text);
    return NULL;
}

bool run_call(struct run *run, const struct function *function, struct datum args,
              struct datum *result) {
    for (size_t i = 0; function->numbers_only && i < args.count; i++)
        if (!datum_is_number(args.items[i]))
            return run_fail(run, "%s() takes a number, not %s", function->name,
                            datum_kind_name(args.items[i]));
    return run_spend(run, CALL_STEPS) && function->call(run, function, args, result);
}
