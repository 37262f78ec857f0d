#include "cache/reach.h"

#include "cache/module/recipe.h"

void reach_scan(struct scan *scan, struct snapshot *snapshot, const struct program *program,
                const struct module_source *source) {
    static const struct toolchain none;
    struct search search = {snapshot, program, &none};
    struct arena arena = {0};
    scan_file(scan, &search, snapshot_get(snapshot, recipe_source_path(program, source, &arena)));
    arena_free(&arena);
    struct strings flags = recipe_own_flags(program->module, source->language);
    for (size_t i = 0; i < flags.count; i++)
        scan_text(scan, &search, program->dir, bytes_of(flags.items[i]));
}

/* The marked macros, and those that their values spell. */
static struct kwargs close_over(struct kwargs all, bool *marks, struct arena *arena) {
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < all.count; i++) {
            struct value value = all.items[i].value;
            for (size_t j = 0; marks[i] && value.kind == VALUE_STRING && j < all.count; j++)
                if (!marks[j] && lexer_mentions(bytes_of(value.text), all.items[j].name))
                    marks[j] = grew = true;
        }
    }
    struct kwarg *items = arena_alloc(arena, all.count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (marks[i])
            items[count++] = all.items[i];
    return (struct kwargs){items, count};
}

struct kwargs reach_macros(const struct scan *scan, struct kwargs all, struct arena *arena) {
    bool *marks = arena_alloc(arena, all.count, sizeof *marks);
    for (size_t i = 0; i < all.count; i++)
        marks[i] = scan_may_use(scan, all.items[i].name);
    return close_over(all, marks, arena);
}

static bool is_condition(struct token directive) {
    return directive.text.size >= 2 &&
           (memcmp(directive.text.data, "if", 2) == 0 || memcmp(directive.text.data, "el", 2) == 0);
}

static bool tests(struct bytes text, const char *name) {
    struct lexer lexer = lexer_begin(text);
    bool in_condition = false;
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_DIRECTIVE || token.kind == TOKEN_DIRECTIVE_END)
            in_condition = is_condition(token);
        else if (in_condition && token.kind == TOKEN_WORD && token_is(token, name))
            return true;
    }
    return false;
}

static bool any_uses(const struct scan *scan, const struct search *search, struct probes probes,
                     bool in_toolkit, const char *name) {
    for (size_t i = 0; i < probes.count; i++) {
        const struct source_file *file =
            probes.items[i].present ? inputs_locate(search, &probes.items[i], in_toolkit) : NULL;
        if (!file || !file->text.size || map_has_text(&scan->paths, file->path))
            continue;
        struct bytes text = {file->text.data, file->text.size};
        if (memmem(text.data, text.size, name, strlen(name)) && !memchr(text.data, 0, text.size) &&
            (in_toolkit ? tests(text, name) : lexer_mentions(text, name)))
            return true;
    }
    return false;
}

bool reach_widen(const struct scan *scan, const struct search *search, const struct inputs *read,
                 struct kwargs all, struct kwargs *reached, struct arena *arena) {
    bool *marks = arena_alloc(arena, all.count, sizeof *marks);
    size_t before = reached->count;
    for (size_t i = 0, next = 0; i < all.count; i++) {
        const char *name = all.items[i].name;
        bool had = next < before && strcmp(reached->items[next].name, name) == 0;
        next += had;
        marks[i] = had || any_uses(scan, search, read->user, false, name) ||
                   any_uses(scan, search, read->toolkit, true, name);
    }
    *reached = close_over(all, marks, arena);
    return reached->count > before;
}
