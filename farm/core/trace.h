/* A run's spans in Chrome's trace event format. The file is whole JSON after every span, so a run
 * that is killed leaves a trace too. Any thread may add to it. */
#ifndef FARM_CORE_TRACE_H
#define FARM_CORE_TRACE_H

#include <pthread.h>
#include <sys/types.h>

#include "base/map.h"

struct trace {
    const char *path;
    pthread_mutex_t lock;
    int fd;
    off_t end; /* of the last event */
    struct map named_lanes;
};

/* With a null path nothing is recorded. Call trace_close whether or not it succeeds. */
bool trace_open(struct trace *trace, const char *path, struct error *error);
/* Lane -1 is the parent. After a failure, which is reported once, nothing more is recorded. */
bool trace_span(struct trace *trace, const char *category, const char *name, int lane,
                int64_t started_us, int64_t finished_us, struct error *error);
void trace_close(struct trace *trace);

#endif
