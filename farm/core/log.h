/* A farm's messages, to the host's callback and the log file. Any thread may write. */
#ifndef FARM_CORE_LOG_H
#define FARM_CORE_LOG_H

#include <pthread.h>

#include "base/map.h"
#include "farm/core/settings.h"

struct log {
    kfarm_log_level level;
    void (*callback)(void *user, kfarm_log_level level, const char *message);
    void *user;
    int fd;
    pthread_mutex_t lock;
    struct map noticed;
};

/* Call log_close whether or not it succeeds. */
bool log_open(struct log *log, const struct settings *settings, const kfarm_farm_options *options,
              struct error *error);
void log_write(struct log *log, kfarm_log_level level, const char *message);
/* A warning, unless the same text was given before. */
void log_notice(struct log *log, const char *message);
/* The callback is not called again: its `user` may be gone. */
void log_forget_host(struct log *log);
void log_close(struct log *log);

#endif
