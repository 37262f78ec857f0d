#include "farm/draft/knobs.h"

#include <ctype.h>

#include "farm/spec/constants.h"
#include "farm/spec/expr/expr.h"
#include "farm/spec/words.h"

enum { MOST_KNOBS = 64, MOST_EXPANSIONS = 200, MOST_USES = 100, USUAL_BLOCK_SIZE = 256 };

static struct arena *arena_of(const struct knobs *knobs) {
    return knobs->outline->tokens.arena;
}

static const struct definition *last_definition(const struct knobs *knobs, const char *name) {
    return map_get(&knobs->outline->definitions, name, strlen(name));
}

const struct knob *knobs_named(const struct knobs *knobs, const char *name) {
    for (size_t i = 0; i < knobs->list.count; i++)
        if (strcmp(knobs->list.items[i].name, name) == 0)
            return &knobs->list.items[i];
    return NULL;
}

static bool has_part(const char *name, struct strings parts) {
    for (size_t i = 0; i < parts.count; i++)
        if (strcasestr(name, parts.items[i]))
            return true;
    return false;
}

static bool is_capitals(const char *name) {
    return !strpbrk(name, "abcdefghijklmnopqrstuvwxyz");
}

/* BLOCK_SIZE and kStages do, and so do the short names of tiles, such as BM and TN. */
static bool sounds_like_knob(const char *name) {
    static const char *const PARTS[] = {"block", "tile",  "thread", "unroll", "stage", "warps",
                                        "items", "chunk", "vec",    "coarse", "per_"};
    static const char *const FIXED[] = {"warpsize", "threads_per_warp"};
    return (has_part(name, STRINGS_OF(PARTS)) && !has_part(name, STRINGS_OF(FIXED))) ||
           (strlen(name) == 2 && strchr("BTW", name[0]) && strchr("MNK", name[1]));
}

static bool counts_threads(const char *name) {
    static const char *const PARTS[] = {"threads", "block_size", "blocksize", "block_dim",
                                        "blockdim"};
    return has_part(name, STRINGS_OF(PARTS)) || strcasecmp(name, "block") == 0;
}

static struct datum guess_number(const char *name) {
    if (strcasestr(name, "threads"))
        return datum_int(128);
    return datum_int(toupper((unsigned char)*name) == 'B' || strcasestr(name, "tile") ? 32 : 4);
}

/* Writes C's tokens as one of the spec's expressions, with the values that names had at `position`.
 */
static bool translate(const struct knobs *knobs, struct strings tokens, size_t position,
                      int *expansions, struct buf *text) {
    for (size_t i = 0; i < tokens.count; i++) {
        const char *token = tokens.items[i];
        const struct definition *definition = last_definition(knobs, token);
        while (definition && definition->position > position)
            definition = definition->previous;
        if (definition) {
            buf_putc(text, '(');
            if (++*expansions > MOST_EXPANSIONS ||
                !translate(knobs, definition->value,
                           definition->is_macro ? position : definition->position, expansions,
                           text))
                return false;
            buf_putc(text, ')');
        } else if (isdigit((unsigned char)*token)) {
            buf_append(text, token, strcspn(token, "uUlL"));
        } else {
            buf_puts(text, strcmp(token, "/") == 0 ? "//" : token);
        }
    }
    return true;
}

static bool evaluate(const struct knobs *knobs, struct strings tokens, size_t position,
                     struct datum *value) {
    struct buf text = {0};
    struct error ignored;
    struct expr_context context = {.arena = arena_of(knobs)};
    const struct expr *expr =
        translate(knobs, tokens, position, &(int){0}, &text)
            ? expr_compile(buf_text(&text), &(struct scope){0}, context.arena, &ignored)
            : NULL;
    buf_free(&text);
    return expr && expr_evaluate(expr, &context, value, &ignored) && datum_is_integer(*value);
}

static bool is_type(const struct declarator *param) {
    return strcmp(param->type, "typename") == 0 || strcmp(param->type, "class") == 0 ||
           strcmp(param->type, "template") == 0;
}

static bool is_number(const struct declarator *param) {
    static const char *const PARTS[] = {"int", "unsigned", "size_t", "long", "short", "bool"};
    return has_part(param->type, STRINGS_OF(PARTS));
}

/* A type or an enumerator is taken as it is written, unless it depends on another template's
 * parameter, which means nothing where kfarm names the kernel. */
static bool read_argument(const struct knobs *knobs, const struct declarator *param,
                          struct strings tokens, size_t position, struct datum *value) {
    if (!is_type(param) && evaluate(knobs, tokens, position, value))
        return true;
    for (size_t i = 0; i < tokens.count; i++)
        if (map_has_text(&knobs->outline->template_names, tokens.items[i]))
            return false;
    *value = datum_string(tokens_join(tokens, arena_of(knobs)));
    return tokens.count && !is_number(param);
}

/* Fills in one knob for each template parameter from the arguments, or else from its default.
 * Returns how many arguments were of use. */
static size_t read_arguments(const struct knobs *knobs, struct token_list arguments,
                             size_t position, struct knob *found) {
    struct declarators params = knobs->kernel->template_params;
    size_t used = 0;
    for (size_t i = 0; i < params.count; i++) {
        const struct declarator *param = &params.items[i];
        bool is_given = i < arguments.count &&
                        read_argument(knobs, param, arguments.items[i], position, &found[i].value);
        found[i].is_guess = !is_given && !read_argument(knobs, param, param->initial,
                                                        knobs->kernel->start, &found[i].value);
        used += is_given;
    }
    return used;
}

/* The first use of the template that shows the most values. */
static void read_best_use(const struct knobs *knobs, struct knob *best) {
    const struct outline_kernel *kernel = knobs->kernel;
    struct strings tokens = words_list(&knobs->outline->tokens);
    size_t size = kernel->template_params.count * sizeof *best, most = 0, uses = 0;
    struct knob *found = arena_copy(arena_of(knobs), best, size);
    for (size_t at = kernel->end; at + 2 < tokens.count && uses < MOST_USES; at++) {
        if (strcmp(tokens.items[at], kernel->name) != 0 || *tokens.items[at + 1] != '<' ||
            *tokens.items[at + 2] == '<')
            continue;
        uses++;
        size_t used = read_arguments(
            knobs, tokens_split(tokens_from(tokens, at + 1), arena_of(knobs)), at, found);
        if (used > most) {
            most = used;
            memcpy(best, found, size);
        }
    }
}

static void add_template_params(struct knobs *knobs, struct token_list given) {
    struct declarators params = knobs->kernel->template_params;
    struct knob *found = arena_alloc(arena_of(knobs), params.count, sizeof *found);
    read_arguments(knobs, given, SIZE_MAX, found);
    if (!given.count)
        read_best_use(knobs, found);
    /* What follows the last that needs a value is left to the compiler. */
    while (params.count > given.count && found[params.count - 1].is_guess &&
           (params.items[params.count - 1].initial.count || params.items[params.count - 1].is_pack))
        params.count--;
    for (size_t i = 0; i < params.count; i++) {
        const struct declarator *param = &params.items[i];
        struct knob knob = found[i];
        knob.name = param->name ? param->name : arena_printf(arena_of(knobs), "P%zu", i);
        if (knob.is_guess && i < given.count)
            knob = (struct knob){knob.name, KNOB_TEMPLATE,
                                 datum_string(tokens_join(given.items[i], arena_of(knobs))), false};
        else if (knob.is_guess && is_type(param))
            knob.value = datum_string("float");
        else if (knob.is_guess)
            knob.value =
                strcmp(param->type, "bool") == 0 ? datum_bool(false) : guess_number(knob.name);
        ARRAY_PUSH(knobs->list, knob);
    }
}

static bool is_parameter(const struct knobs *knobs, const char *name) {
    struct declarators params = knobs->kernel->params;
    for (size_t i = 0; i < params.count; i++)
        if (params.items[i].name && strcmp(params.items[i].name, name) == 0)
            return true;
    return false;
}

/* "constants" sets every definition of a name, so only one that is defined once is offered. A
 * constant that is worked out from others leads to those. */
static void add_definitions(struct knobs *knobs, struct strings tokens, struct map *seen,
                            int depth) {
    for (size_t i = 0; i < tokens.count && knobs->list.count < MOST_KNOBS; i++) {
        const char *name = tokens.items[i];
        const struct definition *own = last_definition(knobs, name);
        if (!own || own->previous || map_has_text(seen, name) || knobs_named(knobs, name) ||
            is_parameter(knobs, name))
            continue;
        map_add_text(seen, name);
        struct knob knob = {.name = name, .kind = own->is_default ? KNOB_MACRO : KNOB_CONSTANT};
        if (own->is_plain && (own->is_default || (own->is_in_source && sounds_like_knob(name))) &&
            evaluate(knobs, own->value, own->position, &knob.value))
            ARRAY_PUSH(knobs->list, knob);
        else if (depth < MOST_KNOBS)
            add_definitions(knobs, own->value, seen, depth + 1);
    }
}

void knobs_find(struct knobs *knobs, struct token_list given) {
    const struct outline_kernel *kernel = knobs->kernel;
    struct map seen = {0};
    add_template_params(knobs, given);
    if (kernel->end)
        add_definitions(knobs,
                        (struct strings){knobs->outline->tokens.items + kernel->start,
                                         kernel->end - kernel->start},
                        &seen, 0);
    map_free(&seen);
}

/* Whether the name comes before another, or before the star of a pointer in a parameter list. */
static bool names_type(const struct knobs *knobs, const char *name) {
    struct strings tokens = words_list(&knobs->outline->tokens);
    for (size_t i = 0; i < knobs->kernel->params.count; i++)
        if (strcmp(knobs->kernel->params.items[i].type, name) == 0)
            return true;
    for (size_t i = 0; i + 1 < tokens.count; i++)
        if (strcmp(tokens.items[i], name) == 0 && word_is_identifier(tokens.items[i + 1]))
            return true;
    return false;
}

/* A later error may be one that nvcc would not have, such as NVRTC's lack of FLT_MAX. So of those,
 * only names that sound like knobs are taken. */
bool knobs_add_undefined(struct knobs *knobs, const char *log) {
    static const char BEFORE[] = ": error: identifier \"";
    size_t count = knobs->list.count;
    const char *first = strstr(log, BEFORE);
    for (const char *at = first; at && knobs->list.count < MOST_KNOBS;
         at = strstr(at + 1, BEFORE)) {
        const char *start = at + strlen(BEFORE);
        const char *name = arena_copy(arena_of(knobs), start, word_size(start));
        if (!text_starts_with(start + strlen(name), "\" is undefined") || !*name ||
            knobs_named(knobs, name) || last_definition(knobs, name) || is_parameter(knobs, name) ||
            text_starts_with(name, "KF") ||
            !(sounds_like_knob(name) || (at == first && is_capitals(name))))
            continue;
        struct datum value = names_type(knobs, name) ? datum_string("float") : guess_number(name);
        ARRAY_PUSH(knobs->list, (struct knob){name, KNOB_MACRO, value, true});
    }
    return knobs->list.count > count;
}

bool knobs_drop_dead(struct knobs *knobs, const char *log) {
    size_t count = knobs->list.count;
    knobs->list.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct knob knob = knobs->list.items[i];
        if (!strstr(log, arena_printf(arena_of(knobs), CONSTANT_DEAD_ERROR "%s,", knob.name)))
            knobs->list.items[knobs->list.count++] = knob;
    }
    return knobs->list.count < count;
}

struct datum knobs_block_size(const struct knobs *knobs) {
    struct strings bound = knobs->kernel->thread_bound;
    struct datum size;
    if (bound.count == 1 && knobs_named(knobs, bound.items[0]))
        return datum_string(bound.items[0]);
    for (size_t i = 0; i < knobs->list.count; i++)
        if (knobs->list.items[i].value.kind == DATUM_INT &&
            counts_threads(knobs->list.items[i].name))
            return datum_string(knobs->list.items[i].name);
    return evaluate(knobs, bound, knobs->kernel->start, &size) ? size : datum_int(USUAL_BLOCK_SIZE);
}
