#include "farm/spec/words.h"

#include <stdio.h>
#include <string.h>

#include "base/buf.h"

size_t word_size(const char *text) {
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

bool word_is_identifier(const char *text) {
    return *text && !(*text >= '0' && *text <= '9') && !text[word_size(text)];
}

bool word_is_arch(const char *text) {
    size_t digits = text_starts_with(text, "sm_") ? strspn(text + 3, "0123456789") : 0;
    const char *suffix = digits ? text + 3 + digits : "?";
    return !*suffix || strcmp(suffix, "a") == 0 || strcmp(suffix, "f") == 0;
}

size_t word_index(struct strings list, const char *word) {
    size_t i = 0;
    while (i < list.count && strcmp(list.items[i], word) != 0)
        i++;
    return i;
}

struct hint word_hint(const char *word, struct strings known) {
    struct hint hint = {""};
    const char *closest = text_closest(word, known);
    if (closest) {
        snprintf(hint.text, sizeof hint.text, "; did you mean '%s'?", closest);
        return hint;
    }
    struct buf list = {0};
    for (size_t i = 0; i < known.count; i++) {
        bool fits = list.size + strlen(known.items[i]) < sizeof hint.text - 32;
        buf_printf(&list, "%s%s", i ? ", " : "", fits ? known.items[i] : "...");
        if (!fits)
            break;
    }
    if (known.count)
        snprintf(hint.text, sizeof hint.text, " (known: %s)", buf_text(&list));
    buf_free(&list);
    return hint;
}
