#include "worker/compile/shield.h"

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

bool shield_header(const struct shield *shield, const char *path, struct buf *out) {
    if (!text_starts_with(path, SHIELD_DIR))
        return false;
    const char *header = path + strlen(SHIELD_DIR);
    if (strcmp(header, "?") == 0) {
        buf_putc(out, '\n');
        return true;
    }
    for (size_t i = 0; i < shield->hidden.count; i++) {
        const char *name = shield->hidden.items[i].name;
        buf_printf(out, "#pragma push_macro(\"%s\")\n#undef %s\n", name, name);
    }
    buf_printf(out, "#include <%s>\n", header);
    for (size_t i = 0; i < shield->hidden.count; i++)
        buf_printf(out, "#pragma pop_macro(\"%s\")\n", shield->hidden.items[i].name);
    return true;
}
