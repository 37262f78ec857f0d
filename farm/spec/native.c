/* Reads kfarm's own format, but for the arguments. See docs/reference/spec.md. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "farm/spec/steps.h"
#include "farm/spec/texture.h"
#include "farm/spec/words.h"

static const char *const spec_keys[] = {
    "source",   "code",     "kernel",    "options", "include",  "problems",    "params",
    "where",    "args",     "grid",      "block",   "cluster",  "shared",      "reference",
    "atol",     "rtol",     "seed",      "cost",    "top_k",    "bytes",       "flops",
    "key",      "launches", "$schema",   "pass",    "pipeline", "cooperative", "programmatic",
    "compiler", "runtime",  "constants", "todo"};
static const char *const reference_keys[] = {"kernel", "source",   "code",        "params",
                                             "grid",   "block",    "cluster",     "shared",
                                             "pass",   "pipeline", "cooperative", "programmatic"};
static const char *const module_keys[] = {
    "module", "sources",   "include", "cxx_flags", "cuda_flags", "link_flags", "device_link",
    "preset", "arch",      "entry",   "runtime",   "problems",   "params",     "where",
    "args",   "reference", "atol",    "rtol",      "seed",       "cost",       "top_k",
    "bytes",  "flops",     "key",     "batch",     "$schema"};
static const char *const module_reference_keys[] = {"entry",       "sources",    "include",
                                                    "cxx_flags",   "cuda_flags", "link_flags",
                                                    "device_link", "preset",     "params"};

static bool read_lists(struct space *space, struct product *product, const struct field *object,
                       struct error *error) {
    struct strings names = field_keys(object);
    for (size_t i = 0; i < names.count; i++) {
        const struct field *field = field_get(object, names.items[i]);
        bool is_range = product == &space->problems && json_is_object(field->json);
        struct datum list;
        struct axis axis;
        if (!space_add_name(space, field, names.items[i], error) ||
            !(is_range ? range_read(field, &axis, error) : values_read(field, &list, error)))
            return false;
        if (!is_range)
            axis = (struct axis){.width = 1, .count = list.count, .rows = list.items};
        if (!space_add_axis(space, product, field, axis, error))
            return false;
    }
    return true;
}

static bool read_row(const struct field *object, struct strings names, struct datum *row,
                     struct error *error) {
    if (!field_strict(object, names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const struct field *field = field_get(object, names.items[i]);
        if (!field->json)
            return field_fail(field, error, "missing; every object needs the first one's names");
        if (!field_scalar(field, &row[i], error))
            return false;
        if (!value_check(row[i], error))
            return field_prefix(field, error);
    }
    return true;
}

static bool read_table(struct space *space, struct product *product, const struct field *list,
                       struct error *error) {
    const struct field *first = field_item(list, 0);
    struct strings names = field_keys(first);
    struct axis axis = {.width = names.count, .count = field_count(list), .is_table = true};
    if (!axis.count)
        return field_fail(list, error, "the list is empty");
    for (size_t i = 0; i < names.count; i++)
        if (!space_add_name(space, field_get(first, names.items[i]), names.items[i], error))
            return false;
    if (axis.count * axis.width > SPACE_MAX_POINTS)
        return space_add_axis(space, product, list, axis, error); /* which refuses it */
    struct datum *rows = arena_alloc(&list->sheet->arena, axis.count * axis.width, sizeof *rows);
    for (size_t i = 0; i < axis.count; i++)
        if (!read_row(field_item(list, i), names, rows + i * axis.width, error))
            return false;
    axis.rows = rows;
    return !axis.width || space_add_axis(space, product, list, axis, error);
}

static bool read_product(struct space *space, struct product *product, const struct field *field,
                         struct error *error) {
    if (json_is_array(field->json))
        return read_table(space, product, field, error);
    if (field->json && !json_is_object(field->json))
        return field_expected(field, "an object of lists, or a list of objects", error);
    return read_lists(space, product, field, error);
}

static bool read_space(kfarm_spec *spec, const struct field *root, struct error *error) {
    struct space *space = &spec->space;
    const struct field *where = field_get(root, "where"), *params = field_get(root, "params");
    if (!read_product(space, &space->problems, field_get(root, "problems"), error))
        return false;
    space->problem_name_count = space->name_count;
    if (!read_product(space, &space->params, params, error))
        return false;
    spec->space_field = params->json ? params : field_get(root, "problems");
    spec->scope = (struct scope){.names = space_names(space), .uses = spec->uses};
    for (size_t i = 0; i < field_count(where); i++)
        if (!space_add_condition(space, field_item(where, i), &spec->scope, error))
            return false;
    return true;
}

static bool read_source(struct program *program, const struct field *object, struct error *error) {
    const struct field *source = field_get(object, "source"), *code = field_get(object, "code");
    struct json_file *sheet = object->sheet;
    const char *path = path_join(&sheet->arena, sheet->dir, "kernel.cu"), *text;
    if ((source->json || !code->json) && !field_path(source, &path, error))
        return false;
    if (!code->json)
        return program_read_source(program, source, path, error);
    if (!field_text(code, &text, error))
        return false;
    program->dir = path_dir(&sheet->arena, path);
    program->name = path_name(path);
    program->text = (struct bytes){text, strlen(text)};
    return true;
}

/* Sets how the param that `item` names is passed. Returns its name, or NULL for an error. */
static const char *pass_param(kfarm_spec *spec, const struct field *item, enum passing passing,
                              struct error *error) {
    size_t first = spec->space.problem_name_count;
    struct strings params = {spec->space.names + first, spec->space.name_count - first};
    const char *name;
    if (!field_text(item, &name, error))
        return NULL;
    if (!strings_contain(params, name)) {
        field_fail(item, error, "no param is named '%.100s'%s", name, word_hint(name, params).text);
        return NULL;
    }
    spec->kernel.passing[first + word_index(params, name)] = passing;
    return name;
}

static bool read_runtime(kfarm_spec *spec, const struct field *list, struct error *error) {
    for (size_t i = 0; i < field_count(list); i++)
        if (!pass_param(spec, field_item(list, i), PASS_NOTHING, error))
            return false;
    return true;
}

/* The params, and the words of options such as "-DDEPTH={2 * STAGES}". */
static struct strings varying_macros(kfarm_spec *spec) {
    const struct varying *varying = &spec->kernel.varying;
    struct words macros = {.arena = &spec->sheet.arena};
    words_add_all(&macros, (struct strings){spec->space.names, spec->space.name_count});
    for (size_t i = 0; i < varying->option_count; i++) {
        if (!varying_has_option(varying, i))
            continue;
        struct strings words = text_split(macros.arena, varying->options[i].pieces[0].text, " =");
        for (size_t w = 0; w < words.count; w++)
            words_add(&macros, words.items[w] + (text_starts_with(words.items[w], "-D") ? 2 : 0));
    }
    return words_list(&macros);
}

static bool read_constants(kfarm_spec *spec, struct program *program, const struct field *list,
                           struct error *error) {
    if (field_count(list) && spec->kernel.varying.source.field)
        return field_fail(list, error, "needs one source for all the configs");
    for (size_t i = 0; i < field_count(list); i++) {
        const struct field *item = field_item(list, i);
        const char *name = pass_param(spec, item, PASS_CONSTANT, error);
        if (!name)
            return false;
        if (!constants_replace(&program->text, name, varying_macros(spec), &spec->sheet.arena))
            return field_fail(item, error,
                              "%s has no `#define %s`, and no const or constexpr `%s = ...`; its "
                              "headers are not searched",
                              program->name, name, name);
    }
    return true;
}

static bool read_program(kfarm_spec *spec, const struct field *root, struct error *error) {
    struct arena *arena = &spec->sheet.arena;
    struct program *program = arena_alloc(arena, 1, sizeof *program);
    spec->kernel.program = program;
    static const char *const compilers[] = {"nvrtc", "nvcc"};
    const struct field *options = field_get(root, "options");
    struct varying *varying = &spec->kernel.varying;
    size_t compiler = COUNT_OF(compilers);
    if (!field_choice(field_get(root, "compiler"), STRINGS_OF(compilers), &compiler, error))
        return false;
    program->compiler_name = compiler < COUNT_OF(compilers) ? compilers[compiler] : NULL;
    if (!field_get(root, "code")->json)
        varying_read_source(varying, field_get(root, "source"), &spec->scope, program);
    return program_read_includes(program, field_get(root, "include"), error) &&
           (varying->source.field || read_source(program, root, error)) &&
           varying_read_options(varying, options, &spec->scope, error) &&
           program_read_options(spec, program, options, false, error) &&
           read_runtime(spec, field_get(root, "runtime"), error) &&
           read_constants(spec, program, field_get(root, "constants"), error);
}

static void withhold_template_args(const kfarm_spec *spec, struct kernel_model *kernel) {
    for (size_t step = 0; step == 0 || step < kernel->step_count; step++) {
        const struct kernel_model *named = step ? kernel->steps[step].kernel : kernel;
        for (size_t i = 0; i < named->piece_count; i++)
            for (size_t slot = 0; slot < spec->space.name_count; slot++)
                if (named->pieces[i].formula.expr &&
                    expr_uses(named->pieces[i].formula.expr, slot) &&
                    kernel->passing[slot] != PASS_CONSTANT)
                    kernel->passing[slot] = PASS_NOTHING;
    }
}

/* Reads the `pipeline` or the `pass` of the kernel's object, if it has one. */
static bool read_steps(kfarm_spec *spec, struct kernel_model *kernel, struct error *error) {
    const struct field *pass = field_get(kernel->field, "pass");
    if (field_get(kernel->field, "pipeline")->json)
        return steps_read_pipeline(spec, kernel, error);
    return !pass->json || steps_read_pass(spec, kernel, pass, error);
}

static bool read_overrides(kfarm_spec *spec, const struct field *object, struct error *error) {
    const struct space *space = &spec->space;
    size_t first = space->problem_name_count;
    struct strings params = {space->names + first, space->name_count - first};
    if (object->json && !field_strict(object, params, error))
        return false;
    for (size_t slot = first; object->json && slot < space->name_count; slot++) {
        const struct field *field = field_get(object, space->names[slot]);
        const struct axis *axis = space_axis(space, slot);
        struct formula *override = &spec->reference.overrides[slot];
        if (json_is_string(field->json) && axis->rows[slot - axis->slot].kind == DATUM_STRING)
            *override = formula_constant(field, datum_string(json_string_value(field->json)));
        else if (!formula_read(field, &spec->scope, override, error))
            return false;
    }
    return true;
}

/* What the reference leaves out, it takes from the tuned kernel. */
static bool read_reference(kfarm_spec *spec, const struct field *object, struct error *error) {
    struct kernel_model *reference = &spec->reference;
    if (!field_strict(object, STRINGS_OF(reference_keys), error))
        return false;
    const struct field *name = field_get(object, "kernel");
    bool own_source = field_get(object, "source")->json || field_get(object, "code")->json;
    if (!name->json && !own_source && !field_get(object, "params")->json &&
        !field_get(object, "pipeline")->json)
        return field_expected(name, "a kernel's name", error);
    *reference = spec->kernel;
    reference->field = object;
    if (name->json && !kernel_name_read(spec, reference, name, error))
        return false;
    reference->shape = (struct shape_model){0};
    if (!read_steps(spec, reference, error))
        return false;
    /* Another kernel does not take the tuned kernel's parameters, but the plain arguments. */
    if (name->json && reference->step_count && reference->steps == spec->kernel.steps &&
        !steps_read_pass(spec, reference, NULL, error))
        return false;
    if (own_source) {
        struct program *program =
            arena_copy(&spec->sheet.arena, spec->kernel.program, sizeof *program);
        reference->program = program;
        reference->varying.source = (struct pattern){0};
        withhold_template_args(spec, reference);
        if (!read_source(program, object, error))
            return false;
    }
    return shape_read(object, &spec->scope, &reference->shape, error) &&
           read_overrides(spec, field_get(object, "params"), error);
}

static bool read_top_k(kfarm_spec *spec, const struct field *field, struct error *error) {
    struct formula formula;
    struct binding constants = {.arena = &spec->sheet.arena, .error = error};
    struct datum top;
    if (!field->json)
        return true;
    if (!formula_read(field, &(struct scope){0}, &formula, error) ||
        !formula_datum(formula, &constants, &top))
        return false;
    if (top.kind == DATUM_INT && top.integer >= 1)
        spec->top_count = (size_t)top.integer;
    else if (top.kind == DATUM_FLOAT && top.real > 0 && top.real <= 1)
        spec->top_fraction = top.real;
    else
        return field_fail(field, error, "expected a count from 1, or a fraction up to 1.0, not %s",
                          datum_words(top).text);
    return spec->measures[SPEC_COST].expr ||
           field_fail(field, error, "needs \"cost\", to rank the configs by");
}

static bool read_key(kfarm_spec *spec, const struct field *list, struct error *error) {
    struct strings names = {spec->space.names, spec->space.problem_name_count};
    for (size_t slot = 0; list->json && slot < names.count; slot++)
        spec->unkeyed[slot] = true;
    spec->key_formulas =
        arena_alloc(&spec->sheet.arena, field_count(list) + 1, sizeof *spec->key_formulas);
    for (size_t i = 0; i < field_count(list); i++) {
        const struct field *item = field_item(list, i);
        const char *name;
        if (!field_text(item, &name, error))
            return false;
        if (strings_contain(names, name))
            spec->unkeyed[word_index(names, name)] = false;
        else if (word_is_identifier(name))
            return field_fail(item, error, "no problem value is named '%.100s'%s", name,
                              word_hint(name, names).text);
        else if (!formula_compile(item, name, &(struct scope){.names = names},
                                  &spec->key_formulas[spec->key_formula_count++], error))
            return false;
    }
    return true;
}

static bool read_tuning(kfarm_spec *spec, const struct field *root, struct error *error) {
    static const char *const measures[] = {
        [SPEC_COST] = "cost", [SPEC_BYTES] = "bytes", [SPEC_FLOPS] = "flops"};
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        if (!formula_read(field_get(root, measures[i]), &spec->scope, &spec->measures[i], error))
            return false;
    return formula_read(field_get(root, "seed"), &spec->scope, &spec->seed, error) &&
           read_top_k(spec, field_get(root, "top_k"), error) &&
           read_key(spec, field_get(root, "key"), error);
}

static bool read_module_reference(kfarm_spec *spec, const struct field *object,
                                  struct error *error) {
    const struct field *entry = field_get(object, "entry"), *params = field_get(object, "params");
    if (!field_strict(object, STRINGS_OF(module_reference_keys), error))
        return false;
    if (!entry->json && !field_get(object, "sources")->json && !params->json)
        return field_expected(entry, "the name of an entry point", error);
    spec->reference = spec->kernel;
    spec->reference.field = object;
    return module_read(&spec->reference, &spec->scope, error) &&
           read_overrides(spec, params, error);
}

static bool read_module(kfarm_spec *spec, const struct field *root, struct error *error) {
    const struct field *reference = field_get(root, "reference");
    if (!field_strict(root, STRINGS_OF(module_keys), error) || !read_space(spec, root, error) ||
        !module_read(&spec->kernel, &spec->scope, error) ||
        !read_runtime(spec, field_get(root, "runtime"), error) ||
        !module_read_archs(spec, field_get(root, "arch"), error) ||
        !native_read_args(spec, root, error))
        return false;
    for (size_t i = 0; i < spec->arg_count; i++) {
        const struct field *symbol = field_get(spec->args[i].field, "symbol");
        if (symbol->json)
            return field_fail(symbol, error, "a module's entry takes every argument itself");
    }
    spec->compiled_tensor_count = 0; /* an entry is told the shapes when it is called */
    return read_tuning(spec, root, error) &&
           (!reference->json || read_module_reference(spec, reference, error));
}

bool native_read(kfarm_spec *spec, const struct field *root, struct error *error) {
    const struct field *reference = field_get(root, "reference");
    spec->kernel.field = root;
    if (field_get(root, "module")->json || field_get(root, "sources")->json)
        return read_module(spec, root, error);
    if (!field_strict(root, STRINGS_OF(spec_keys), error) || !read_space(spec, root, error) ||
        !read_program(spec, root, error) ||
        (!field_get(root, "pipeline")->json &&
         !kernel_name_read(spec, &spec->kernel, field_get(root, "kernel"), error)) ||
        !shape_read(root, &spec->scope, &spec->kernel.shape, error) ||
        !launch_table_read(&spec->launches, field_get(root, "launches"), &spec->scope, error) ||
        !native_read_args(spec, root, error) || !read_steps(spec, &spec->kernel, error))
        return false;
    withhold_template_args(spec, &spec->kernel);
    if (!read_tuning(spec, root, error) ||
        (reference->json && !read_reference(spec, reference, error)))
        return false;
    const struct field *todo = field_get(root, "todo");
    if (field_count(todo))
        spec_add_warning(spec, todo,
                         "the spec is a draft; remove this key once its items are done");
    texture_refuse_pointers(spec);
    return true;
}
