/* A failed call's kind and message. Functions that can fail return false and fill one in. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,  /* the work could not be done */
    ERROR_INPUT,   /* the caller's arguments or files are wrong */
    ERROR_MACHINE, /* the machine lacks something: a library, a device, disk space */
};

struct error {
    enum error_kind kind;
    int code; /* the errno behind it, or 0 */
    char message[1024];
};

/* All three accept a null `error`. */
void error_format(struct error *error, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
void error_format_errno(struct error *error, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
void error_format_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Each is false, so a failure is one line: `return error_set(...)`. They are macros so that
 * static analysis sees the value. */
#define error_set(...) (error_format(__VA_ARGS__), error_false())
/* Appends ": <strerror(errno)>". A full disk or quota is always ERROR_MACHINE. */
#define error_errno(...) (error_format_errno(__VA_ARGS__), error_false())
/* Puts "<prefix>: " before the message that is there. */
#define error_prefix(...) (error_format_prefix(__VA_ARGS__), error_false())

static inline bool error_false(void) {
    return false;
}

#endif
