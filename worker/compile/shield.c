#include "worker/compile/shield.h"

#define SHIELD_IS_UP "__KFARM_SHIELD"

void shield_rewrite(const struct shield *shield, const char *dir, struct bytes text,
                    struct map *paths, struct buf *out) {
    struct lexer lexer = lexer_begin(text);
    const char *copied = lexer.at;
    bool is_plain_include = false;
    for (struct token token;
         shield->hidden.count && (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_DIRECTIVE)
            is_plain_include = token_is(token, "include");
        if (token.kind != TOKEN_HEADER || !is_plain_include)
            continue;
        struct map misses = {0};
        const struct source_file *file = search_find(shield->search, dir, token, &misses);
        if (file && search_is_toolkit(shield->search, file->path)) {
            for (size_t i = 0; i < misses.entries.count; i++)
                map_add_text(paths, misses.entries.items[i].key);
            buf_append(out, copied, token.text.data - copied);
            buf_printf(out, "<" SHIELD_DIR "%.*s>", (int)token.text.size - 2, token.text.data + 1);
            copied = token.text.data + token.text.size;
        }
        map_free(&misses);
    }
    buf_append(out, copied, lexer.end - copied);
}

void shield_define(struct kwargs macros, struct buf *out) {
    for (size_t i = 0; i < macros.count; i++) {
        buf_printf(out, "#undef %s\n#define %s ", macros.items[i].name, macros.items[i].name);
        value_format(out, macros.items[i].value);
        buf_puts(out, "\n\n"); /* a value that ends in a backslash takes the first */
    }
}

static void undefine(struct kwargs macros, struct buf *out) {
    for (size_t i = 0; i < macros.count; i++)
        buf_printf(out, "#undef %s\n", macros.items[i].name);
}

/* NVRTC has no push_macro, so the params get their first values back. One that the source itself
 * redefines is therefore never hidden (switches.c). */
bool shield_header(const struct shield *shield, const char *path, struct buf *out) {
    if (!text_starts_with(path, SHIELD_DIR))
        return false;
    const char *header = path + strlen(SHIELD_DIR);
    if (strcmp(header, "?") == 0) {
        buf_putc(out, '\n');
        return true;
    }
    /* A toolkit header may include one of the user's, which leads here again. */
    buf_printf(out, "#ifdef " SHIELD_IS_UP "\n#include <%s>\n#else\n", header);
    undefine(shield->hidden, out);
    buf_printf(out, "#define " SHIELD_IS_UP "\n#include <%s>\n#undef " SHIELD_IS_UP "\n", header);
    shield_define(shield->hidden, out);
    buf_puts(out, "#endif\n");
    return true;
}
