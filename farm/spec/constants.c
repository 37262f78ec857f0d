#include "farm/spec/constants.h"

#include "base/buf.h"
#include "base/map.h"
#include "compilers/cxx/lexer.h"

static bool is_one_of(struct token token, const char *marks) {
    return token.kind == TOKEN_OTHER && token.text.size == 1 && strchr(marks, *token.text.data);
}

/* Whether the next token is "=", and not the start of "==". */
static bool is_before_value(struct lexer lexer) {
    return token_is(lexer_next(&lexer), "=") && lexer.at < lexer.end && *lexer.at != '=';
}

/* Moves past an initializer, and returns where it ends. A comma ends it only before another
 * `NAME =`, since it may also part template arguments. */
static const char *skip_initializer(struct lexer *lexer) {
    for (int depth = 0;;) {
        struct lexer ahead = *lexer;
        struct token token = lexer_next(&ahead);
        struct lexer beyond = ahead;
        depth += is_one_of(token, "([{") - is_one_of(token, ")]}");
        if (token.kind == TOKEN_END || depth < 0 || (!depth && is_one_of(token, ";")) ||
            (!depth && is_one_of(token, ",") && lexer_next(&beyond).kind == TOKEN_WORD &&
             is_before_value(beyond)))
            return lexer->at;
        *lexer = ahead;
    }
}

/* Moves past a directive, and sets `value` if it defines `name` as a macro with no arguments. */
static void read_directive(struct lexer *lexer, struct token token, const char *name,
                           struct bytes *value) {
    if (token_is(token, "define") && token_is(token = lexer_next(lexer), name) &&
        (lexer->at == lexer->end || *lexer->at != '('))
        *value = (struct bytes){lexer->at, 0};
    while (token.kind != TOKEN_DIRECTIVE_END && token.kind != TOKEN_END) {
        if (value->data)
            value->size = (size_t)(lexer->at - value->data);
        token = lexer_next(lexer);
    }
}

/* The #define that was replaced may be a default, which is skipped if a header has its own. Only
 * the compiler can tell, so it compares the two macros' text where the source ends. */
static void append_check(struct buf *out, const char *name) {
    static const char *const PIECES[] = {
        "\n\n#ifdef ",
        "\n#define KFARM_QUOTE(...) #__VA_ARGS__\n"
        "#define KFARM_TEXT(...) KFARM_QUOTE(__VA_ARGS__)\n"
        "__host__ __device__ constexpr bool kfarm_same_",
        "(const char *kfarm_a, const char *kfarm_b) {\n"
        "    return *kfarm_a == *kfarm_b && (!*kfarm_a || kfarm_same_",
        "(kfarm_a + 1, kfarm_b + 1));\n}\nstatic_assert(kfarm_same_",
        "(KFARM_TEXT(",
        "), KFARM_TEXT(" CONSTANT_PREFIX,
        ")),\n    \"a header or an option defines "};
    for (size_t i = 0; i < COUNT_OF(PIECES); i++)
        buf_printf(out, "%s%s", PIECES[i], name); /* the name follows each piece */
    buf_puts(out, ", and `constants` sets only the source's own #define\");\n#endif\n");
}

/* Where the reader is among the source's conditionals. */
struct branches {
    int depth;
    int varying_depth; /* of the outermost open one that may differ between configs, or 0 */
    long line;         /* the number of the line that `counted` is in */
    const char *counted;
    struct map varying; /* the macros that may differ between configs */
};

/* Takes in the directive that `lexer` has just begun, and tells whether it is a conditional's. */
static bool follow_directive(struct branches *branches, struct lexer lexer,
                             struct token directive) {
    const char *name = directive.text.data;
    bool opens = directive.text.size && !strncmp(name, "if", 2);
    bool goes_on = directive.text.size && !strncmp(name, "el", 2);
    bool closes = token_is(directive, "endif");
    branches->depth += opens;
    struct token first = lexer_next(&lexer);
    bool varies = branches->varying_depth;
    for (struct token token = first; lexer.directive; token = lexer_next(&lexer))
        varies |= (token.text.size > 3 && !strncmp(token.text.data, "KF_", 3)) ||
                  map_find(&branches->varying, token.text.data, token.text.size);
    if (varies && (opens || goes_on) && !branches->varying_depth)
        branches->varying_depth = branches->depth;
    if (varies && (token_is(directive, "define") || token_is(directive, "undef")))
        map_put(&branches->varying, first.text.data, first.text.size);
    if (closes && branches->depth-- == branches->varying_depth)
        branches->varying_depth = 0;
    while (branches->counted < lexer.at)
        branches->line += *branches->counted++ == '\n';
    if (token_is(directive, "line") && first.kind == TOKEN_OTHER)
        branches->line = strtol(first.text.data, NULL, 10) - 1;
    return opens || goes_on || closes;
}

/* A branch with a definition also defines a macro that says it was taken. That takes a line, so a
 * #line follows each conditional directive until the outermost has ended. */
bool constants_replace(struct bytes *text, const char *name, struct strings varying,
                       struct arena *arena) {
    struct branches branches = {.line = 1, .counted = text->data};
    for (size_t i = 0; i < varying.count; i++)
        map_add_text(&branches.varying, varying.items[i]);
    bool is_sure = false; /* a definition is in no branch, or in one that some configs may take */
    bool needs_mark = false, has_shifted = false;
    struct lexer lexer = lexer_begin(*text);
    struct buf out = {0};
    const char *done = text->data;
    bool is_constant = false; /* the statement so far has const or constexpr */
    bool is_macro = false;
    int parentheses = 0, template_depth = 0;
    for (struct token token, last = {0}; (token = lexer_next(&lexer)).kind != TOKEN_END;
         last = token) {
        struct bytes value = {0};
        if (token.kind == TOKEN_DIRECTIVE) {
            const char *start = lexer.directive;
            bool is_conditional = follow_directive(&branches, lexer, token);
            read_directive(&lexer, token, name, &value);
            is_macro |= value.data != NULL;
            if (is_conditional && (needs_mark || has_shifted)) {
                buf_append(&out, done, (size_t)(start - done));
                if (needs_mark)
                    buf_printf(&out, "#define KFARM_HAS_%s\n", name);
                buf_append(&out, start, (size_t)(lexer.at - start));
                buf_printf(&out, "\n#line %ld", branches.line + 1);
                done = lexer.at;
                needs_mark = false;
                has_shifted = branches.depth > 0;
            }
        } else if (is_one_of(token, ";{}")) {
            is_constant = false;
            parentheses = template_depth = 0;
        } else if (is_one_of(token, "()")) {
            parentheses += is_one_of(token, "(") ? 1 : -1;
        } else if (is_one_of(token, "<>") && (template_depth || token_is(last, "template"))) {
            template_depth += is_one_of(token, "<") ? 1 : -1;
        } else if (parentheses || template_depth) {
            continue; /* a default argument is no constant */
        } else if (token_is(token, "const") || token_is(token, "constexpr")) {
            is_constant = true;
        } else if (is_constant && token_is(token, name) && is_before_value(lexer)) {
            lexer_next(&lexer);
            value.data = lexer.at;
            value.size = (size_t)(skip_initializer(&lexer) - value.data);
        }
        if (!value.data)
            continue;
        is_sure |= !branches.depth || branches.varying_depth;
        needs_mark = !is_sure;
        buf_append(&out, done, (size_t)(value.data - done));
        buf_printf(&out, " " CONSTANT_PREFIX "%s", name);
        for (size_t i = 0; i < value.size; i++)
            buf_puts(&out, value.data[i] == '\n' ? " \\\n" : "");
        done = value.data + value.size;
    }
    bool is_found = done != text->data;
    buf_append(&out, done, (size_t)(text->data + text->size - done));
    if (is_macro)
        append_check(&out, name);
    if (!is_sure)
        buf_printf(&out,
                   "\n\n#if defined(__CUDA_ARCH__) && !defined(KFARM_HAS_%s)\n"
                   "#error \"" CONSTANT_DEAD_ERROR "%s, so `constants` sets nothing\"\n#endif\n",
                   name, name);
    *text = (struct bytes){arena_copy(arena, buf_text(&out), out.size), out.size};
    buf_free(&out);
    map_free(&branches.varying);
    return is_found;
}
