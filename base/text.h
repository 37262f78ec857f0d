/* Small string helpers. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"

/* A borrowed list of strings. */
struct strings {
    const char *const *items;
    size_t count;
};

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* The size of the UTF-8 byte-order mark at the start of `data`: 3 or 0. */
size_t text_bom_size(const char *data, size_t size);
/* If the lines of a text end in CR alone, makes each of those a LF. An editor may have put one LF
 * at the very end. */
void text_mend_line_ends(char *data, size_t size);
/* The parts of `text` between separators, without the empty ones. A null text has none. */
struct strings text_split(struct arena *arena, const char *text, const char *separators);
/* The candidate that `word` is most likely a misspelling of, or null. */
const char *text_closest(const char *word, struct strings candidates);

/* A new list that borrows the strings of both. */
struct strings strings_concat(struct arena *arena, struct strings first, struct strings second);
bool strings_contain(struct strings list, const char *text);

#endif
