#include "base/text.h"

#include <ctype.h>
#include <string.h>

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

size_t text_bom_size(const char *data, size_t size) {
    return size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

void text_mend_line_ends(char *data, size_t size) {
    if (!size || memchr(data, '\n', size - 1) || memchr(data, '\0', size))
        return;
    for (size_t i = 0; i < size; i++)
        if (data[i] == '\r' && (i + 1 == size || data[i + 1] != '\n'))
            data[i] = '\n';
}

struct strings text_split(struct arena *arena, const char *text, const char *separators) {
    if (!text)
        return (struct strings){0};
    const char **parts = arena_alloc(arena, strlen(text) / 2 + 1, sizeof *parts);
    size_t count = 0;
    char *rest = arena_strdup(arena, text);
    for (char *part; (part = strsep(&rest, separators));)
        if (*part)
            parts[count++] = part;
    return (struct strings){parts, count};
}

enum { LONGEST_WORD = 64 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Levenshtein distance, ignoring case. `b` has at most LONGEST_WORD characters. */
static size_t distance(const char *a, const char *b) {
    size_t row[LONGEST_WORD + 1] = {0}, size = strlen(b);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            bool same = tolower((unsigned char)*a) == tolower((unsigned char)b[j - 1]);
            size_t best = least(diagonal + !same, least(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[size];
}

const char *text_closest(const char *word, struct strings candidates) {
    if (strlen(word) > LONGEST_WORD)
        return NULL;
    const char *closest = NULL;
    size_t limit = strlen(word) < 4 ? 2 : strlen(word) / 4 + 2;
    for (size_t i = 0; i < candidates.count; i++) {
        size_t edits = distance(candidates.items[i], word);
        if (edits < limit) {
            limit = edits;
            closest = candidates.items[i];
        }
    }
    return closest;
}

struct strings strings_concat(struct arena *arena, struct strings first, struct strings second) {
    const char **items = arena_alloc(arena, first.count + second.count, sizeof *items);
    for (size_t i = 0; i < first.count; i++)
        items[i] = first.items[i];
    for (size_t i = 0; i < second.count; i++)
        items[first.count + i] = second.items[i];
    return (struct strings){items, first.count + second.count};
}

bool strings_contain(struct strings list, const char *text) {
    for (size_t i = 0; i < list.count; i++)
        if (strcmp(list.items[i], text) == 0)
            return true;
    return false;
}
