/* Growing bytes. Zeroed is empty; once written to, `data` ends in a NUL that `size` omits. */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include <stdarg.h>
#include <stddef.h>

#include "base/mem.h"

struct buf {
    char *data;
    size_t size, capacity;
};

/* Makes room for `extra` more bytes and returns where they go; buf_commit counts them in. */
NEVER_NULL char *buf_reserve(struct buf *buf, size_t extra);
void buf_commit(struct buf *buf, size_t extra);
void buf_append(struct buf *buf, const void *data, size_t size);
/* buf_append, as a writer callback whose `user` is the buf. */
bool buf_write(void *buf, const char *data, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_putc(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_vprintf(struct buf *buf, const char *format, va_list args) PRINTF_LIKE(2, 0);
void buf_truncate(struct buf *buf, size_t size);
/* The contents as a string, valid until the next write. */
NEVER_NULL const char *buf_text(const struct buf *buf);
/* Hands the contents to the caller, who frees them, and leaves `buf` empty. */
NEVER_NULL char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);

#endif
