/* Names, and hints for misspelt ones. */
#ifndef FARM_SPEC_WORDS_H
#define FARM_SPEC_WORDS_H

#include "base/text.h"

#define STRINGS_OF(array) ((struct strings){array, COUNT_OF(array)})

/* How many letters, digits and underscores `text` starts with, in any locale. */
size_t word_size(const char *text);
bool word_is_identifier(const char *text);
/* Such as sm_90 or sm_90a. */
bool word_is_arch(const char *text);
/* Where `word` is in the list, or the list's count. */
size_t word_index(struct strings list, const char *word);

/* To follow a message: "; did you mean 'x'?", or else " (known: x, y)", or else nothing. */
struct hint {
    char text[400];
};
struct hint word_hint(const char *word, struct strings known);

#endif
