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
    struct map leads;     /* the params, and the macros whose bodies lead to one */
    struct map defined;   /* the macros that the source has defined so far */
    struct map redefined; /* the params that the source has changed so far */
    struct map visited;
};

static bool is_param(const struct walk *walk, struct token token) {
    return map_find(&walk->switches->params, token.text.data, token.text.size);
}

static void walk_define(struct walk *walk, struct lexer *lexer, struct token name) {
    map_put(&walk->defined, name.text.data, name.text.size);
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
    for (size_t i = walk->switches->params.entries.count; i < walk->leads.entries.count; i++)
        if (map_has_text(&walk->defined, walk->leads.entries.items[i].key))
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
            !search_visit(walk->search, file, &walk->visited)) {
            pass_toolkit_header(walk);
            continue;
        }
        walk_text(walk, path_dir(&walk->visited.keys, file->path),
                  (struct bytes){file->text.data, file->text.size});
    }
}

/* A macro may name one that is defined later, so the walk is repeated until it finds no more. */
static void walk_program(struct switches *switches, const struct search *search) {
    struct walk walk = {.switches = switches, .search = search};
    for (size_t i = 0; i < switches->params.entries.count; i++)
        map_add_text(&walk.leads, switches->params.entries.items[i].key);
    for (size_t known = 0; known < walk.leads.entries.count;) {
        known = walk.leads.entries.count;
        walk_text(&walk, search->program->dir, search->program->text);
        map_free(&walk.defined);
        map_free(&walk.redefined);
        map_free(&walk.visited);
    }
    map_free(&walk.leads);
}

static bool mentions_carrier(const struct switches *switches, const char *text) {
    for (size_t i = 0; i < switches->carriers.entries.count; i++)
        if (lexer_mentions(bytes_of(text), switches->carriers.entries.items[i].key))
            return true;
    return false;
}

void switches_begin(struct switches *switches, const struct search *search, struct kwargs macros) {
    struct strings options = search->program->options;
    for (size_t i = 0; i < macros.count; i++) {
        const char *name = macros.items[i].name;
        map_add_text(&switches->params, name);
        bool is_switch = is_builtin_switch(name);
        for (size_t o = 0; o < options.count; o++) {
            const char *option = options.items[o];
            bool is_macro = text_starts_with(option, "-D") || text_starts_with(option, "-U");
            is_switch |= lexer_mentions(bytes_of(option + (is_macro ? 2 : 0)), name);
        }
        if (is_switch)
            map_add_text(&switches->names, name);
    }
    walk_program(switches, search);
    for (size_t o = 0; o < options.count; o++) {
        const char *value = strchr(options.items[o], '=');
        switches->all |= value && mentions_carrier(switches, value);
    }
}

/* Exposes a param, and whatever its value leads to. */
static void expose(const struct switches *switches, struct kwargs macros, size_t index,
                   bool *is_exposed) {
    struct value value = macros.items[index].value;
    bool is_new = !is_exposed[index];
    is_exposed[index] = true;
    if (!is_new || value.kind != VALUE_STRING)
        return;
    bool may_reach_any = mentions_carrier(switches, value.text);
    for (size_t i = 0; i < macros.count; i++)
        if (may_reach_any || lexer_mentions(bytes_of(value.text), macros.items[i].name))
            expose(switches, macros, i, is_exposed);
}

void switches_split(const struct switches *switches, struct kwargs macros, struct arena *arena,
                    struct kwargs *hidden, struct kwargs *exposed) {
    bool all = switches->all;
    for (size_t i = 0; i < switches->learnt.entries.count; i++)
        all |= map_has_text(&switches->carriers, switches->learnt.entries.items[i].key);
    bool *is_exposed = arena_alloc(arena, macros.count, sizeof *is_exposed);
    for (size_t i = 0; i < macros.count; i++)
        if (all || map_has_text(&switches->names, macros.items[i].name) ||
            map_has_text(&switches->learnt, macros.items[i].name))
            expose(switches, macros, i, is_exposed);
    struct kwarg *to_hide = arena_alloc(arena, macros.count, sizeof *to_hide);
    struct kwarg *to_expose = arena_alloc(arena, macros.count, sizeof *to_expose);
    *hidden = (struct kwargs){to_hide, 0};
    *exposed = (struct kwargs){to_expose, 0};
    for (size_t i = 0; i < macros.count; i++) {
        if (is_exposed[i])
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

static void add_tested(struct map *wants, const struct map *names, struct bytes text) {
    for (size_t i = 0; i < names->entries.count; i++)
        if (tests(text, names->entries.items[i].key))
            map_add_text(wants, names->entries.items[i].key);
}

/* A toolkit header gets the user's <stdint.h> or CCCL, if an include folder has one. */
static void reach_from(struct switches *switches, const struct search *search,
                       const struct source_file *header) {
    struct arena arena = {0};
    const char *dir = path_dir(&arena, header->path);
    struct lexer lexer = lexer_begin((struct bytes){header->text.data, header->text.size});
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        const struct source_file *file =
            token.kind == TOKEN_HEADER ? search_find(search, dir, token, NULL) : NULL;
        if (file && !search_is_toolkit(search, file->path))
            scan_file(&switches->reached, search, file);
    }
    arena_free(&arena);
}

/* Null unless it is a header that may be read while the params are hidden. */
static struct map *wants_of(struct switches *switches, const struct search *search,
                            const char *path) {
    struct map *wants = map_get(&switches->wants, path, strlen(path));
    if (wants)
        return wants;
    const struct source_file *file = snapshot_get(search->snapshot, path);
    bool is_toolkit = search_is_toolkit(search, path);
    if (!file->present || !(is_toolkit || map_has_text(&switches->reached.paths, path)))
        return NULL;
    if (is_toolkit && search->program->includes.count)
        reach_from(switches, search, file);
    wants = map_put(&switches->wants, path, strlen(path))->value = mem_zeroed(1, sizeof *wants);
    add_tested(wants, &switches->params, (struct bytes){file->text.data, file->text.size});
    add_tested(wants, &switches->carriers, (struct bytes){file->text.data, file->text.size});
    return wants;
}

/* A header that uses a param without testing it cannot compile while it is hidden. */
static void read_complaints(struct switches *switches, const char *log, const char *name) {
    char *complaint = mem_printf("identifier \"%s\" is undefined", name);
    for (const char *at = log; (at = strstr(at, complaint)); at++) {
        const char *line = at;
        while (line > log && line[-1] != '\n')
            line--;
        const char *path_end = memrchr(line, '(', at - line);
        struct map *wants = path_end ? map_get(&switches->wants, line, path_end - line) : NULL;
        if (wants)
            map_add_text(wants, name);
    }
    free(complaint);
}

void switches_learn(struct switches *switches, const struct search *search, const struct map *paths,
                    const char *log) {
    if (switches->all || !switches->params.entries.count)
        return;
    for (size_t i = 0; i < paths->entries.count; i++)
        wants_of(switches, search, paths->entries.items[i].key);
    for (size_t i = 0; i < switches->params.entries.count; i++)
        read_complaints(switches, log, switches->params.entries.items[i].key);
    for (size_t i = 0; i < paths->entries.count; i++) {
        const struct map *wants = wants_of(switches, search, paths->entries.items[i].key);
        for (size_t w = 0; wants && w < wants->entries.count; w++)
            map_add_text(&switches->learnt, wants->entries.items[w].key);
    }
}

void switches_forget(struct switches *switches) {
    map_free(&switches->learnt);
}

void switches_free(struct switches *switches) {
    for (size_t i = 0; i < switches->wants.entries.count; i++) {
        map_free(switches->wants.entries.items[i].value);
        free(switches->wants.entries.items[i].value);
    }
    map_free(&switches->wants);
    map_free(&switches->params);
    map_free(&switches->names);
    map_free(&switches->carriers);
    map_free(&switches->learnt);
    scan_free(&switches->reached);
}
