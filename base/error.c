#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *error, const char *text) {
    size_t used = strlen(error->message);
    size_t size = strnlen(text, sizeof error->message - used - 1);
    memcpy(error->message + used, text, size);
    error->message[used + size] = '\0';
}

void error_format(struct error *error, enum error_kind kind, const char *format, ...) {
    if (!error)
        return;
    struct error made = {.kind = kind}; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(made.message, sizeof made.message, format, args);
    va_end(args);
    *error = made;
}

void error_format_errno(struct error *error, enum error_kind kind, const char *format, ...) {
    int code = errno;
    if (!error)
        return;
    error->kind = code == ENOSPC || code == EDQUOT ? ERROR_MACHINE : kind;
    error->code = code;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    char text[128];
    append(error, ": ");
    append(error, strerror_r(code, text, sizeof text));
    errno = code;
}

void error_format_prefix(struct error *error, const char *format, ...) {
    if (!error)
        return;
    struct error cause = *error;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    append(error, ": ");
    append(error, cause.message);
}
