#include "worker/compile/lines.h"

#include <ctype.h>

enum { LONGEST_NAME = 255 };

/* `assert` is a macro of the compiler's own header, which is not among the inputs. */
static const char *const tellers[] = {"__LINE__",        "assert",
                                      "__builtin_LINE",  "__builtin_COLUMN",
                                      "source_location", "__builtin_source_location"};

static void add_token(struct lines *lines, struct token token) {
    lines->pastes |= token.kind == TOKEN_PASTE;
    if (token.kind == TOKEN_WORD ||
        (token.kind == TOKEN_OTHER && isdigit((unsigned char)token.text.data[0])))
        map_put(&lines->words, token.text.data, token.text.size);
}

void lines_add_user_text(struct lines *lines, struct bytes text) {
    struct lexer lexer = lexer_begin(text);
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        add_token(lines, token);
}

/* As a default argument, these give the place of the call, with no macro in the user's code. */
static bool tells_callers_place(struct token word) {
    static const char *const parts[] = {"source_location", "builtin_LINE", "BUILTIN_LINE",
                                        "builtin_COLUMN", "BUILTIN_COLUMN"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (word.text.size >= strlen(parts[i]) &&
            memmem(word.text.data, word.text.size, parts[i], strlen(parts[i])))
            return true;
    return false;
}

void lines_add_toolkit_text(struct lines *lines, struct bytes text) {
    struct lexer lexer = lexer_begin(text);
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_DIRECTIVE && token_is(token, "define"))
            ARRAY_PUSH(lines->macros, lexer);
        lines->matter |= token.kind == TOKEN_WORD && !lexer.directive && tells_callers_place(token);
    }
}

/* Whether it is one of the words, or can be pasted together from them and from digits. */
static bool is_reached(const struct lines *lines, struct bytes name) {
    if (map_find(&lines->words, name.data, name.size))
        return true;
    if (!lines->pastes || name.size > LONGEST_NAME)
        return lines->pastes;
    bool can_end[LONGEST_NAME + 1] = {true};
    for (size_t from = 0; from < name.size; from++)
        for (size_t size = 1; can_end[from] && from + size <= name.size; size++)
            can_end[from + size] |= (size == 1 && isdigit((unsigned char)name.data[from])) ||
                                    map_find(&lines->words, name.data + from, size);
    return can_end[name.size];
}

static void follow_macros(struct lines *lines) {
    size_t left = 0;
    for (size_t i = 0; i < lines->macros.count; i++) {
        struct lexer lexer = lines->macros.items[i];
        if (!is_reached(lines, lexer_next(&lexer).text))
            lines->macros.items[left++] = lines->macros.items[i];
        else
            while (lexer.directive)
                add_token(lines, lexer_next(&lexer));
    }
    lines->macros.count = left;
}

static size_t knowledge(const struct lines *lines) {
    return lines->words.entries.count + lines->pastes;
}

bool lines_may_matter(struct lines *lines) {
    while (!lines->matter && lines->words_followed < knowledge(lines)) {
        lines->words_followed = knowledge(lines);
        for (size_t i = 0; i < COUNT_OF(tellers); i++)
            lines->matter |= is_reached(lines, bytes_of(tellers[i]));
        follow_macros(lines);
    }
    return lines->matter;
}

void lines_free(struct lines *lines) {
    map_free(&lines->words);
    free(lines->macros.items);
    *lines = (struct lines){0};
}
