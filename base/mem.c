#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory) {
    if (!memory)
        abort();
    return memory;
}

void *mem_zeroed(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *mem_strdup(const char *text) {
    return checked(strdup(text));
}

char *mem_strndup(const char *text, size_t size) {
    return checked(strndup(text, size));
}

char *mem_printf(const char *format, ...) {
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    return checked(size < 0 ? NULL : text);
}

void *mem_grow(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    *capacity = *capacity ? *capacity * 2 : 8;
    return mem_resize(items, *capacity, item_size);
}
