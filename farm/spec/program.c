/* A program's source and compiler options. */
#include <string.h>

#include "base/file.h"
#include "farm/spec/model.h"

bool program_read_source(struct program *program, const struct field *field, const char *path,
                         struct error *error) {
    struct arena *arena = &field->sheet->arena;
    struct buf text = {0};
    bool ok = file_read(path, SPEC_MAX_SOURCE_BYTES, &text, error);
    if (ok && text.size && memchr(text.data, '\0', text.size))
        ok = error_set(error, ERROR_INPUT,
                       "%s holds NUL bytes, so it is binary or UTF-16; save it as UTF-8", path);
    program->dir = path_dir(arena, path);
    program->name = path_name(path);
    program->text = (struct bytes){arena_copy(arena, text.data, text.size), text.size};
    buf_free(&text);
    return ok || field_prefix(field, error);
}

bool program_read_includes(struct program *program, const struct field *list, struct error *error) {
    const char **folders = arena_alloc(&list->sheet->arena, field_count(list), sizeof *folders);
    for (size_t i = 0; i < field_count(list); i++)
        if (!field_path(field_item(list, i), &folders[i], error))
            return false;
    program->includes = (struct strings){folders, field_count(list)};
    return true;
}

/* What follows the flag and its separator; null if `option` is another flag. */
static const char *value_of(const char *option, const char *flag) {
    if (!text_starts_with(option, flag))
        return NULL;
    const char *rest = option + strlen(flag);
    bool may_touch = strlen(flag) == 2;
    return may_touch || !*rest || strchr("= ", *rest) ? rest + strspn(rest, "= ") : NULL;
}

static const char *value_of_any(const char *option, const char *const *flags) {
    const char *value = NULL;
    for (; *flags && !value; flags++)
        value = value_of(option, *flags);
    return value;
}

struct option {
    const char *text;
    const struct field *field;
};

struct options {
    ARRAY(struct option) given;
    bool is_foreign;
};

static bool gather(struct options *options, const struct field *list, struct error *error) {
    for (size_t i = 0; i < field_count(list); i++) {
        const struct field *item = field_item(list, i);
        const char *text;
        if (!field_text(item, &text, error))
            return false;
        struct strings words =
            text_split(&list->sheet->arena, text, options->is_foreign ? " \t\r\n" : "");
        for (size_t j = 0; j < words.count; j++)
            ARRAY_PUSH(options->given, (struct option){words.items[j], item});
    }
    return true;
}

static bool sort_out(const struct options *options, struct program *program, struct sheet *sheet,
                     struct error *error) {
    static const char *const include_flags[] = {"-I", "--include-path", NULL};
    static const char *const arch_flags[] = {
        "-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code", "--gpu-code", NULL};
    size_t count = options->given.count, kept_count = 0, folder_count = 0;
    const char **kept = arena_alloc(&sheet->arena, count, sizeof *kept);
    const char **folders = arena_alloc(&sheet->arena, count, sizeof *folders);
    for (size_t i = 0; i < count; i++) {
        struct option option = options->given.items[i];
        const char *folder = value_of_any(option.text, include_flags);
        const char *arch = value_of_any(option.text, arch_flags);
        if (arch && !options->is_foreign)
            return field_fail(option.field, error,
                              "'%s' names an architecture; give it to kfarm with --arch instead",
                              option.text);
        if (folder && !*folder && i + 1 == count)
            return field_fail(option.field, error, "'%s' needs a folder after it", option.text);
        if (folder)
            folders[folder_count++] = path_join(&sheet->arena, sheet->dir,
                                                *folder ? folder : options->given.items[++i].text);
        else if (arch)
            i += !*arch;
        else
            kept[kept_count++] = option.text;
    }
    program->options = (struct strings){kept, kept_count};
    program->includes =
        strings_concat(&sheet->arena, program->includes, (struct strings){folders, folder_count});
    return true;
}

bool program_read_options(struct program *program, const struct field *list, bool is_foreign,
                          struct error *error) {
    struct options options = {.is_foreign = is_foreign};
    bool ok = gather(&options, list, error) && sort_out(&options, program, list->sheet, error);
    free(options.given.items);
    return ok;
}
