#include "farm/api/api.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int)ERROR_FAILED == KFARM_ERROR_FAILED && (int)ERROR_INPUT == KFARM_ERROR_INPUT &&
                   (int)ERROR_MACHINE == KFARM_ERROR_MACHINE,
               "an error's kind is its status");

enum { LARGEST_STRUCT_BYTES = 4096 };

static _Thread_local struct error last_error;

const char *kfarm_version(void) {
    return KFARM_VERSION;
}

const char *kfarm_last_error(void) {
    return last_error.message;
}

void kfarm_free(void *text) {
    free(text);
}

kfarm_status api_fail(const struct error *error) {
    last_error = *error;
    return error->kind ? (kfarm_status)error->kind : KFARM_ERROR_FAILED;
}

kfarm_status api_misuse(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(last_error.message, sizeof last_error.message, format, args);
    va_end(args);
    return KFARM_ERROR_INPUT;
}

/* Copies the fields that both sides know, which follow `size`. */
static bool copy_fields(void *to, const void *from, size_t our_size, const void *theirs,
                        struct error *error) {
    size_t size = *(const size_t *)theirs;
    if (size < sizeof size || size > LARGEST_STRUCT_BYTES)
        return error_set(error, ERROR_INPUT, "a struct's size is %zu: set it to sizeof", size);
    memcpy((char *)to + sizeof size, (const char *)from + sizeof size,
           (size < our_size ? size : our_size) - sizeof size);
    return true;
}

bool api_read_struct(void *ours, size_t our_size, const void *theirs, struct error *error) {
    memset(ours, 0, our_size);
    memcpy(ours, &our_size, sizeof our_size);
    return !theirs || copy_fields(ours, theirs, our_size, theirs, error);
}

bool api_write_struct(void *theirs, const void *ours, size_t our_size, struct error *error) {
    return copy_fields(theirs, ours, our_size, theirs, error);
}
