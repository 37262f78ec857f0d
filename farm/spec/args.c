/* A spec's arguments, and their tensor metadata at a point. */
#include <inttypes.h>
#include <string.h>

#include "farm/spec/model.h"
#include "farm/spec/words.h"

enum { LARGEST_ALIGN = 1 << 30 };

bool args_allocate(kfarm_spec *spec, const struct field *list, struct error *error) {
    if (list->json && !json_is_array(list->json))
        return field_expected(list, "a list of objects", error);
    if (field_count(list) > SPEC_MAX_ARGS)
        return field_fail(list, error, "more than the limit of %d arguments", SPEC_MAX_ARGS);
    spec->arg_count = field_count(list);
    spec->args = arena_alloc(&spec->sheet.arena, spec->arg_count, sizeof *spec->args);
    for (size_t i = 0; i < spec->arg_count; i++) {
        spec->args[i].field = field_item(list, i);
        spec->args[i].fixed.tensor.align = TENSOR_DEFAULT_ALIGN;
    }
    return true;
}

struct arg_model *args_find(const kfarm_spec *spec, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(spec->args[i].fixed.tensor.name, name) == 0)
            return &spec->args[i];
    return NULL;
}

struct strings dtype_names(struct arena *arena) {
    const char **names = arena_alloc(arena, DTYPE_COUNT, sizeof *names);
    for (int i = 0; i < DTYPE_COUNT; i++)
        names[i] = dtype_info((enum dtype)i)->name;
    return (struct strings){names, DTYPE_COUNT};
}

static bool choose_dtype(struct formula formula, const struct binding *binding, enum dtype *dtype) {
    struct datum name;
    if (!formula_datum(formula, binding, &name))
        return false;
    bool is_text = name.kind == DATUM_STRING;
    return (is_text && dtype_parse(name.text, dtype)) ||
           binding_fail(binding, formula.field, "%s is not a dtype%s", datum_words(name).text,
                        is_text ? word_hint(name.text, dtype_names(binding->arena)).text : "");
}

bool arg_tensor(const struct arg_model *arg, const struct binding *binding, struct tensor *tensor) {
    *tensor = arg->fixed.tensor;
    if (arg->dtype.expr && !choose_dtype(arg->dtype, binding, &tensor->dtype))
        return false;
    for (size_t i = 0; i < tensor->rank; i++)
        if (!formula_integer(arg->shape[i], binding, 0, INT64_MAX, &tensor->shape[i]) ||
            !formula_integer(arg->stride[i], binding, 0, INT64_MAX, &tensor->stride[i]))
            return false;
    if ((!arg->stride[0].expr && !tensor_make_contiguous(tensor)) || tensor_span_bytes(tensor) < 0)
        return binding_fail(binding, arg->field, "the size of '%s' does not fit in 64 bits",
                            tensor->name);
    if (!arg->align.expr)
        return true;
    int64_t element_bytes = (int64_t)dtype_info(tensor->dtype)->bytes;
    return formula_integer(arg->align, binding, element_bytes, LARGEST_ALIGN, &tensor->align) &&
           ((tensor->align & (tensor->align - 1)) == 0 ||
            binding_fail(binding, arg->align.field, "must be a power of two, not %" PRId64,
                         tensor->align));
}
