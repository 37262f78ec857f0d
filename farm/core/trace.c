#include "farm/core/trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "farm/pool/process.h"

static const char closing[] = "\n]}\n";

/* Writes over the closing brackets, and adds them again. */
static bool append(struct trace *trace, struct buf *events, struct error *error) {
    off_t end = trace->end + (off_t)events->size;
    buf_puts(events, closing);
    bool written = trace->fd >= 0 && lseek(trace->fd, trace->end, SEEK_SET) >= 0 &&
                   file_write_all(trace->fd, events->data, events->size);
    if (written)
        trace->end = end;
    else
        error_format_errno(error, ERROR_INPUT, "cannot write the trace %s", trace->path);
    buf_free(events);
    return written;
}

bool trace_open(struct trace *trace, const char *path, struct error *error) {
    *trace = (struct trace){.path = path, .fd = -1};
    pthread_mutex_init(&trace->lock, NULL);
    if (!path)
        return true;
    struct buf head = {0};
    buf_printf(&head,
               "{\"displayTimeUnit\":\"ms\",\"otherData\":{\"version\":1},\"traceEvents\":[\n"
               "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"tid\":0,"
               "\"args\":{\"name\":\"kfarm\"}}",
               (int)getpid());
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK;
    trace->fd = descriptor_lift(open(path, flags, 0666));
    return append(trace, &head, error);
}

static int dump_part(const char *data, size_t size, void *out) {
    buf_append(out, data, size);
    return 0;
}

static void put_string(struct buf *out, const char *key, const char *text) {
    json_t *string = json_string(text);
    if (!string) { /* not UTF-8 */
        char *plain = mem_strdup(text);
        for (char *at = plain; *at; at++)
            *at = *at & 0x80 ? '?' : *at;
        string = json_string(plain);
        free(plain);
    }
    buf_printf(out, ",\"%s\":", key);
    json_dump_callback(string, dump_part, out, JSON_ENCODE_ANY);
    json_decref(string);
}

static void begin_event(struct buf *out, char phase, const char *name, int lane) {
    buf_printf(out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d", phase, (int)getpid(), lane + 1);
    put_string(out, "name", name);
}

static void name_lane(struct trace *trace, struct buf *out, int lane) {
    if (map_find(&trace->named_lanes, &lane, sizeof lane))
        return;
    map_put(&trace->named_lanes, &lane, sizeof lane);
    begin_event(out, 'M', "thread_name", lane);
    if (lane < 0)
        buf_puts(out, ",\"args\":{\"name\":\"parent\"}}");
    else
        buf_printf(out, ",\"args\":{\"name\":\"worker %d\"}}", lane);
}

static void give_up(struct trace *trace) {
    if (ftruncate(trace->fd, trace->end) == 0 && lseek(trace->fd, trace->end, SEEK_SET) >= 0)
        file_write_all(trace->fd, closing, strlen(closing));
    close(trace->fd);
    trace->fd = -1;
}

bool trace_span(struct trace *trace, const char *category, const char *name, int lane,
                int64_t started_us, int64_t finished_us, struct error *error) {
    bool ok = true;
    pthread_mutex_lock(&trace->lock);
    if (trace->fd >= 0) {
        struct buf events = {0};
        name_lane(trace, &events, lane);
        begin_event(&events, 'X', name, lane);
        put_string(&events, "cat", category);
        buf_printf(&events, ",\"ts\":%" PRId64 ",\"dur\":%" PRId64 "}", started_us,
                   finished_us - started_us);
        ok = append(trace, &events, error);
        if (!ok)
            give_up(trace);
    }
    pthread_mutex_unlock(&trace->lock);
    return ok;
}

void trace_close(struct trace *trace) {
    if (trace->fd >= 0)
        close(trace->fd);
    map_free(&trace->named_lanes);
    pthread_mutex_destroy(&trace->lock);
}
