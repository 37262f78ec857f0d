#include "worker/compile/switches.h"

#include "base/file.h"

/* The compiler's built-in header is read before any source, out of sight. These are the names that
 * it tests, with the ones reserved to it. */
static bool is_builtin_switch(const char *name) {
    return name[0] == '_' || strcmp(name, "NDEBUG") == 0 || text_starts_with(name, "CUDA") ||
           text_starts_with(name, "NV_TARGET");
}

struct walk {
    struct switches *switches;
    const struct search *search;
    struct map leads; /* the params, and the macros so far whose bodies lead to one */
    size_t param_count;
    struct map redefined; /* the params that the source has changed so far */
    struct map visited;
};

static bool is_param(const struct walk *walk, struct token token) {
    const struct map_entry *entry = map_find(&walk->leads, token.text.data, token.text.size);
    return entry && (size_t)(entry - walk->leads.entries.items) < walk->param_count;
}

static void walk_define(struct walk *walk, struct lexer *lexer, struct token name) {
    for (struct token token = name; lexer->directive; token = lexer_next(lexer))
        if (token.kind == TOKEN_WORD && map_find(&walk->leads, token.text.data, token.text.size))
            map_put(&walk->leads, name.text.data, name.text.size);
}

/* Whether the condition that comes next is `!defined(PARAM)` and no more. */
static bool is_not_defined(const struct walk *walk, struct lexer lexer) {
    if (!token_is(lexer_next(&lexer), "!") || !token_is(lexer_next(&lexer), "defined"))
        return false;
    size_t params = 0;
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_DIRECTIVE_END;) {
        if (is_param(walk, token))
            params++;
        else if (!token_is(token, "(") && !token_is(token, ")"))
            return false;
    }
    return params == 1;
}

/* `*in_default` is set among the #defines that follow an `#ifndef PARAM`, which never run. */
static void walk_directive(struct walk *walk, struct lexer *lexer, struct token directive,
                           bool *in_default) {
    bool defines = token_is(directive, "define");
    if (defines || token_is(directive, "undef")) {
        struct token name = lexer_next(lexer);
        if (is_param(walk, name) && !*in_default)
            map_put(&walk->redefined, name.text.data, name.text.size);
        if (defines)
            walk_define(walk, lexer, name);
    } else if (token_is(directive, "ifndef")) {
        *in_default = is_param(walk, lexer_next(lexer));
    } else {
        *in_default = token_is(directive, "if") && is_not_defined(walk, *lexer);
    }
}

static void pass_toolkit_header(struct walk *walk) {
    for (size_t i = walk->param_count; i < walk->leads.entries.count; i++)
        map_add_text(&walk->switches->carriers, walk->leads.entries.items[i].key);
    for (size_t i = 0; i < walk->redefined.entries.count; i++)
        map_add_text(&walk->switches->names, walk->redefined.entries.items[i].key);
}

static void walk_text(struct walk *walk, const char *dir, struct bytes text) {
    struct lexer lexer = lexer_begin(text);
    bool in_default = false;
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_DIRECTIVE)
            walk_directive(walk, &lexer, token, &in_default);
        const struct source_file *file =
            token.kind == TOKEN_HEADER ? search_find(walk->search, dir, token, NULL) : NULL;
        if (!file)
            continue;
        /* A header that was walked before may include one of the toolkit's again. */
        if (search_is_toolkit(walk->search, file->path) ||
            map_find(&walk->visited, &file->digest, sizeof file->digest)) {
            pass_toolkit_header(walk);
            continue;
        }
        map_put(&walk->visited, &file->digest, sizeof file->digest);
        walk_text(walk, path_dir(&walk->visited.keys, file->path),
                  (struct bytes){file->text.data, file->text.size});
    }
}

void switches_begin(struct switches *switches, const struct search *search, struct kwargs macros) {
    struct walk walk = {.switches = switches, .search = search};
    struct strings options = search->program->options;
    for (size_t i = 0; i < macros.count; i++) {
        const char *name = macros.items[i].name;
        map_add_text(&walk.leads, name);
        bool is_switch = is_builtin_switch(name);
        for (size_t o = 0; o < options.count; o++) {
            const char *option = options.items[o];
            bool is_macro = text_starts_with(option, "-D") || text_starts_with(option, "-U");
            is_switch |= lexer_mentions(bytes_of(option + (is_macro ? 2 : 0)), name);
            /* A file included by an option comes before the source's first line. */
            switches->all |=
                text_starts_with(option, "-include") || text_starts_with(option, "--pre-include");
        }
        if (is_switch)
            map_add_text(&switches->names, name);
    }
    walk.param_count = walk.leads.entries.count;
    walk_text(&walk, search->program->dir, search->program->text);
    map_free(&walk.redefined);
    map_free(&walk.leads);
    map_free(&walk.visited);
}

static bool is_exposed(const struct switches *switches, struct kwargs macros, const char *name) {
    if (switches->all || map_has_text(&switches->names, name))
        return true;
    for (size_t i = 0; i < macros.count; i++)
        if (macros.items[i].value.kind == VALUE_STRING &&
            map_has_text(&switches->names, macros.items[i].name) &&
            lexer_mentions(bytes_of(macros.items[i].value.text), name))
            return true;
    return false;
}

void switches_split(const struct switches *switches, struct kwargs macros, struct arena *arena,
                    struct kwargs *hidden, struct kwargs *exposed) {
    struct kwarg *to_hide = arena_alloc(arena, macros.count, sizeof *to_hide);
    struct kwarg *to_expose = arena_alloc(arena, macros.count, sizeof *to_expose);
    *hidden = (struct kwargs){to_hide, 0};
    *exposed = (struct kwargs){to_expose, 0};
    for (size_t i = 0; i < macros.count; i++) {
        if (is_exposed(switches, macros, macros.items[i].name))
            to_expose[exposed->count++] = macros.items[i];
        else
            to_hide[hidden->count++] = macros.items[i];
    }
}

static bool tests(struct bytes text, const char *name) {
    if (!text.size || !memmem(text.data, text.size, name, strlen(name)))
        return false;
    struct lexer lexer = lexer_begin(text);
    bool in_condition = false;
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_DIRECTIVE)
            in_condition = token_is(token, "if") || token_is(token, "ifdef") ||
                           token_is(token, "ifndef") || token_is(token, "elif") ||
                           token_is(token, "elifdef") || token_is(token, "elifndef");
        else if (token.kind == TOKEN_DIRECTIVE_END)
            in_condition = false;
        else if (in_condition && token.kind == TOKEN_WORD && token_is(token, name))
            return true;
    }
    return false;
}

static void learn_from(struct switches *switches, struct kwargs hidden, struct bytes text) {
    for (size_t i = 0; i < hidden.count; i++)
        if (tests(text, hidden.items[i].name))
            map_add_text(&switches->names, hidden.items[i].name);
    for (size_t i = 0; i < switches->carriers.entries.count; i++)
        switches->all |= tests(text, switches->carriers.entries.items[i].key);
}

bool switches_learn(struct switches *switches, const struct search *search, struct kwargs hidden,
                    const struct map *paths, const char *log) {
    if (!hidden.count)
        return false;
    size_t known = switches->names.entries.count;
    for (size_t i = 0; i < paths->entries.count; i++) {
        const char *path = paths->entries.items[i].key;
        if (map_has_text(&switches->checked, path))
            continue;
        map_add_text(&switches->checked, path);
        const struct source_file *file = snapshot_get(search->snapshot, path);
        if (file->present && search_is_toolkit(search, path))
            learn_from(switches, hidden, (struct bytes){file->text.data, file->text.size});
    }
    /* A header that uses a param without testing it cannot compile while it is hidden. */
    for (size_t i = 0; i < hidden.count; i++) {
        char *complaint = mem_printf("identifier \"%s\" is undefined", hidden.items[i].name);
        if (strstr(log, complaint))
            map_add_text(&switches->names, hidden.items[i].name);
        free(complaint);
    }
    return switches->all || switches->names.entries.count > known;
}

void switches_free(struct switches *switches) {
    map_free(&switches->names);
    map_free(&switches->carriers);
    map_free(&switches->checked);
}
