/* What a module's flags may be. nvcc runs its steps through a shell, so it is given only plain
 * text; the preprocessor's flags go past it in a file, and may hold anything. */
#ifndef CACHE_MODULE_FLAGS_H
#define CACHE_MODULE_FLAGS_H

#include "base/text.h"

enum flag_kind { FLAGS_CUDA, FLAGS_CXX, FLAGS_LINK };

/* Whether a shell would leave the text as it is. */
bool flag_is_plain(const char *text);
/* If the flag at `index` is the preprocessor's, sets its short name and its value, and returns how
 * many words it takes. Otherwise 0. */
size_t flag_for_preprocessor(struct strings flags, size_t index, const char **name,
                             const char **value);
/* Fails as ERROR_INPUT, and sets `bad` to the flag's index. */
bool flags_check(struct strings flags, enum flag_kind kind, size_t *bad, struct error *error);

#endif
