#include "farm/spec/expr/lex.h"

#include <locale.h>
#include <string.h>

#include "farm/spec/words.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static int digit_value(char c) {
    if (is_digit(c))
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : 16;
}

static double lex_real(const char *text) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double real = strtod_l(text, NULL, plain);
    freelocale(plain);
    return real;
}

/* Copies digits, leaving out single underscores between them. */
static const char *take_digits(const char *at, int base, struct buf *digits) {
    for (; digit_value(*at) < base; at += at[1] == '_' && digit_value(at[2]) < base ? 2 : 1)
        buf_putc(digits, *at);
    return at;
}

static const char *take_fraction_and_exponent(const char *at, struct buf *digits) {
    if (*at == '.') {
        buf_putc(digits, '.');
        at = take_digits(at + 1, 10, digits);
    }
    if ((*at | 0x20) != 'e')
        return at;
    size_t marks = at[1] == '+' || at[1] == '-' ? 2 : 1;
    if (!is_digit(at[marks]))
        return at;
    buf_append(digits, at, marks);
    return take_digits(at + marks, 10, digits);
}

static bool make_integer(const char *digits, int base, struct datum *datum, struct error *error) {
    int64_t number = 0;
    for (const char *at = digits; *at; at++)
        if (__builtin_mul_overflow(number, base, &number) ||
            __builtin_add_overflow(number, digit_value(*at), &number))
            return error_set(error, ERROR_INPUT, "the integer does not fit in 64 bits");
    if (base == 10 && *digits == '0' && number)
        return error_set(error, ERROR_INPUT, "a decimal integer cannot start with 0");
    *datum = datum_int(number);
    return true;
}

static bool lex_number(const char *start, struct token *token, struct error *error) {
    int mark = *start == '0' ? start[1] | 0x20 : 0;
    int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    struct buf digits = {0};
    const char *whole_end = take_digits(base == 10 ? start : start + 2, base, &digits);
    const char *end = base == 10 ? take_fraction_and_exponent(whole_end, &digits) : whole_end;
    token->size = (size_t)(end - start) + word_size(end);
    bool ok = true;
    if (word_size(end) || !digits.size)
        ok = error_set(error, ERROR_INPUT, "'%.*s' is not a number", (int)token->size, start);
    else if (end == whole_end)
        ok = make_integer(buf_text(&digits), base, &token->literal, error);
    else
        token->literal = datum_float(lex_real(buf_text(&digits)));
    buf_free(&digits);
    return ok;
}

static bool lex_string(const char *start, struct token *token, struct arena *arena,
                       struct error *error) {
    static const char escapes[] = "\\'\"nrt", meanings[] = "\\'\"\n\r\t";
    const char *end = start + 1;
    for (; *end != *start; end++) {
        if (!*end)
            return error_set(error, ERROR_INPUT, "the string has no closing quote");
        if (*end == '\\' && (!*++end || !strchr(escapes, *end)))
            return error_set(error, ERROR_INPUT, "a backslash must come before one of %s", escapes);
    }
    char *text = arena_alloc(arena, (size_t)(end - start), 1), *to = text;
    for (const char *at = start + 1; at < end; at++)
        *to++ = *at == '\\' ? meanings[strchr(escapes, *++at) - escapes] : *at;
    token->literal = datum_string(text);
    token->size = (size_t)(end - start) + 1;
    return true;
}

static void lex_word(const char *start, struct token *token) {
    static const char *const keywords[] = {"and", "or", "not", "in", "if", "else", "for"};
    token->size = word_size(start);
    /* "math.ceil" is one name. */
    while (start[token->size] == '.' && word_size(start + token->size + 1))
        token->size += 1 + word_size(start + token->size + 1);
    token->kind = TOKEN_NAME;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strlen(keywords[i]) == token->size && text_starts_with(start, keywords[i]))
            token->kind = TOKEN_SYMBOL;
}

static bool lex_symbol(const char *start, struct token *token, struct error *error) {
    static const char *const pairs[] = {"**", "//", "<<", ">>", "<=", ">=", "==", "!="};
    static const char *const habits[][2] = {
        {"&&", "and"}, {"||", "or"}, {"!", "not"}, {"=", "=="}, {"?", "a if condition else b"}};
    token->kind = TOKEN_SYMBOL;
    token->size = 2;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (text_starts_with(start, pairs[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (text_starts_with(start, habits[i][0]))
            return error_set(error, ERROR_INPUT, "'%s' is not an operator; did you mean '%s'?",
                             habits[i][0], habits[i][1]);
    /* The parser reports any character that it has no use for, so keep it whole. */
    for (token->size = 1; (start[token->size] & 0xc0) == 0x80;)
        token->size++;
    return true;
}

bool lex_next(const char *text, struct token *token, struct arena *arena, struct error *error) {
    const char *start = text + token->offset + token->size;
    start += strspn(start, " \t\r\n");
    *token = (struct token){*start ? TOKEN_LITERAL : TOKEN_END, .offset = (size_t)(start - text)};
    if (!*start)
        return true;
    if (is_digit(*start) || (*start == '.' && is_digit(start[1])))
        return lex_number(start, token, error);
    if (*start == '\'' || *start == '"')
        return lex_string(start, token, arena, error);
    if (!word_size(start))
        return lex_symbol(start, token, error);
    lex_word(start, token);
    return true;
}
