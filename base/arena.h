/* Many small allocations that die together. Zeroed is empty. Not thread-safe. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stddef.h>

#include "base/mem.h"

struct arena {
    struct arena_block *blocks;
};

/* Zeroed, and aligned for any type. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* The copy is followed by a NUL. */
NEVER_NULL void *arena_copy(struct arena *arena, const void *data, size_t size);
NEVER_NULL char *arena_strdup(struct arena *arena, const char *text);
NEVER_NULL char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(struct arena *arena);

#endif
