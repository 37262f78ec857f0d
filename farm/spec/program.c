/* A program's source and include folders. */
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
    text_mend_line_ends(text.data, text.size);
    program->dir = path_dir(arena, path);
    program->name = path_name(path);
    program->text = (struct bytes){arena_copy(arena, text.data, text.size), text.size};
    buf_free(&text);
    return ok || field_prefix(field, error);
}

bool program_read_includes(struct program *program, const struct field *list, struct error *error) {
    if (field_count(list) > SPEC_MAX_OPTIONS)
        return field_fail(list, error, "more than the limit of %d folders", SPEC_MAX_OPTIONS);
    const char **folders = arena_alloc(&list->sheet->arena, field_count(list), sizeof *folders);
    for (size_t i = 0; i < field_count(list); i++)
        if (!field_path(field_item(list, i), &folders[i], error))
            return false;
    program->includes = (struct strings){folders, field_count(list)};
    return true;
}
