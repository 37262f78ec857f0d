#include "cache/source/tokens.h"

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

/* A line splice that could join two characters into something else, or that has blanks after it. */
static bool is_odd_splice(struct bytes text, size_t at) {
    size_t end = at + 1;
    while (end < text.size && is_one_of(text.data[end], " \t\f\v"))
        end++;
    if (end == text.size || !is_one_of(text.data[end], "\r\n"))
        return false;
    return end > at + 1 || !at || !is_one_of(text.data[at - 1], " \t;,(){}");
}

static bool has_odd_bytes(struct bytes text) {
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at];
        const char *next = at + 1 < text.size ? &text.data[at + 1] : "";
        bool is_trigraph = c == '?' && *next == '?' && at + 2 < text.size &&
                           is_one_of(text.data[at + 2], "=/'()!<>-");
        if (is_trigraph || (c == '\r' && *next != '\n') || (c == '\\' && is_odd_splice(text, at)) ||
            (!(c & ~0x1f) && !is_one_of(c, "\t\n\v\f\r")))
            return true;
    }
    return false;
}

/* The front end obeys lint's comments, which turn some of its warnings off. */
static bool speaks_to_lint(const char *at, const char *end) {
    static const char *const words[] = {"NOTREACHED", "ARGSUSED", "VARARGS"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (memmem(at, end - at, words[i], strlen(words[i])))
            return true;
    return false;
}

/* Of what lies between two tokens: a comment that is not closed, nested, or continued. */
static bool has_odd_comment(const char *at, const char *end) {
    while ((at = memchr(at, '/', end - at))) {
        bool is_block = at[1] == '*';
        at += 2;
        const char *close = is_block ? memmem(at, end - at, "*/", 2) : memchr(at, '\n', end - at);
        if (!close)
            return is_block;
        if (is_block ? memmem(at, close + 1 - at, "/*", 2) != NULL
                     : close[-1] == '\\' || (close[-1] == '\r' && close[-2] == '\\'))
            return true;
        at = close + 1 + is_block;
    }
    return false;
}

static bool is_open_quote(struct bytes token) {
    return token.size && is_one_of(token.data[0], "\"'") &&
           (token.size < 2 || token.data[token.size - 1] != token.data[0]);
}

struct place {
    const char *at, *line_start;
    int64_t line;
};

/* Of a directive's end only the line counts: #line numbers the one after it. */
static void hash_place(struct hash *hash, struct place *place, const char *start, bool is_end) {
    for (; place->at < start; place->at++)
        if (*place->at == '\n') {
            place->line++;
            place->line_start = place->at + 1;
        }
    const int64_t numbers[] = {place->line, is_end ? 0 : start - place->line_start};
    hash_bytes(hash, numbers, sizeof numbers);
}

static bool hash_tokens(struct hash *hash, struct bytes text, enum tokens_form form) {
    struct lexer lexer = lexer_begin(text);
    struct place place = {lexer.at, lexer.at, 1};
    for (bool is_first = true;; is_first = false) {
        const char *gap = lexer.at;
        bool was_in_directive = lexer.directive != NULL;
        struct token token = lexer_next(&lexer);
        const char *start = token.kind == TOKEN_DIRECTIVE ? lexer.directive : token.text.data;
        /* A splice is no space, and __has_include(<a//b>) has no comment. */
        bool is_odd_gap = gap < start && (*gap == '\\' || (*gap == '/' && was_in_directive));
        if (has_odd_comment(gap, start) || speaks_to_lint(gap, start) || is_open_quote(token.text))
            return false;
        if (is_odd_gap)
            hash_field(hash, "gap", gap, start - gap);
        if (token.kind == TOKEN_END)
            return true;
        bool ends = token.kind == TOKEN_DIRECTIVE_END;
        const char head[] = {(char)token.kind, (char)(gap < start || is_first || ends)};
        hash_bytes(hash, head, sizeof head);
        hash_field(hash, "", start, lexer.at - start);
        if (form == TOKENS_PLACED)
            hash_place(hash, &place, start, ends);
    }
}

struct digest tokens_digest(struct bytes text, enum tokens_form form) {
    struct hash hash;
    hash_begin(&hash);
    hash_int(&hash, "form", form);
    if (has_odd_bytes(text) || !hash_tokens(&hash, text, form))
        hash_field(&hash, "bytes", text.data, text.size);
    return hash_end(&hash);
}
