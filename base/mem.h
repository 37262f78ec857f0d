/* Allocation of small, bounded things. These never return null: a process that cannot get a few
 * kilobytes aborts. Where input decides a size, check it against a limit first, or use malloc
 * and report the failure. Free everything here with free(). */
#ifndef BASE_MEM_H
#define BASE_MEM_H

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *mem_zeroed(size_t count, size_t size);
NEVER_NULL void *mem_resize(void *memory, size_t count, size_t size);
NEVER_NULL char *mem_strdup(const char *text);
NEVER_NULL char *mem_strndup(const char *text, size_t size);
NEVER_NULL char *mem_printf(const char *format, ...) PRINTF_LIKE(1, 2);

/* A growing array is any struct with `items`, `count` and `capacity`; zeroed is empty. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }
#define ARRAY_PUSH(array, ...)                                                                     \
    do {                                                                                           \
        (array).items =                                                                            \
            mem_grow((array).items, (array).count, &(array).capacity, sizeof *(array).items);      \
        (array).items[(array).count] = (__VA_ARGS__);                                              \
        (array).count++;                                                                           \
    } while (0)
NEVER_NULL void *mem_grow(void *items, size_t count, size_t *capacity, size_t item_size);

#endif
