#include "base/buf.h"

#include <stdio.h>
#include <string.h>

char *buf_reserve(struct buf *buf, size_t extra) {
    size_t needed = buf->size + extra + 1;
    if (!buf->data || needed > buf->capacity) {
        size_t doubled = buf->capacity ? buf->capacity * 2 : 64;
        buf->capacity = needed > doubled ? needed : doubled;
        buf->data = mem_resize(buf->data, buf->capacity, 1);
        buf->data[buf->size] = '\0';
    }
    return buf->data + buf->size;
}

void buf_commit(struct buf *buf, size_t extra) {
    buf->size += extra;
    buf->data[buf->size] = '\0';
}

void buf_append(struct buf *buf, const void *data, size_t size) {
    char *end = buf_reserve(buf, size);
    if (size)
        memcpy(end, data, size);
    buf_commit(buf, size);
}

bool buf_write(void *buf, const char *data, size_t size) {
    buf_append(buf, data, size);
    return true;
}

void buf_puts(struct buf *buf, const char *text) {
    buf_append(buf, text, strlen(text));
}

void buf_putc(struct buf *buf, char c) {
    *buf_reserve(buf, 1) = c;
    buf_commit(buf, 1);
}

void buf_vprintf(struct buf *buf, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    char *end = buf_reserve(buf, 64);
    size_t room = buf->capacity - buf->size;
    int size = vsnprintf(end, room, format, args);
    if (size >= 0 && (size_t)size >= room)
        vsnprintf(buf_reserve(buf, size), (size_t)size + 1, format, again);
    va_end(again);
    buf_commit(buf, size < 0 ? 0 : size);
}

void buf_printf(struct buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}

void buf_truncate(struct buf *buf, size_t size) {
    if (size >= buf->size)
        return;
    buf->size = size;
    buf->data[size] = '\0';
}

const char *buf_text(const struct buf *buf) {
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf) {
    char *data = buf->data ? buf->data : mem_strdup("");
    *buf = (struct buf){0};
    return data;
}

void buf_free(struct buf *buf) {
    free(buf->data);
    *buf = (struct buf){0};
}
