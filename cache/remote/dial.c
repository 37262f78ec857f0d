/* getaddrinfo cannot be given a limit or be stopped, so a thread connects, and is left behind if
 * it is late. */
#include "cache/remote/dial.h"

#include <errno.h>
#include <fcntl.h>
#include <hiredis.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"

/* Freed by the last of the caller and the thread. */
struct attempt {
    char *host;
    int port;
    struct timeval limit;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    int holders;
    redisContext *context;
};

static void unlock_and_drop(struct attempt *attempt) {
    bool is_last = --attempt->holders == 0;
    pthread_mutex_unlock(&attempt->lock);
    if (!is_last)
        return;
    if (attempt->context)
        redisFree(attempt->context);
    pthread_cond_destroy(&attempt->ended);
    pthread_mutex_destroy(&attempt->lock);
    free(attempt->host);
    free(attempt);
}

static void *connect_now(void *user) {
    struct attempt *attempt = user;
    redisContext *context =
        attempt->port ? redisConnectWithTimeout(attempt->host, attempt->port, attempt->limit)
                      : redisConnectUnixWithTimeout(attempt->host, attempt->limit);
    pthread_mutex_lock(&attempt->lock);
    attempt->context = context;
    pthread_cond_signal(&attempt->ended);
    unlock_and_drop(attempt);
    return NULL;
}

bool dial_start_thread(pthread_t *thread, void *(*run)(void *), void *user, struct error *error) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, user);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    return !code || error_errno(error, ERROR_MACHINE, "cannot start a thread");
}

static int take_socket(const redisContext *context, struct error *error) {
    int fd = context && !context->err ? fcntl(context->fd, F_DUPFD_CLOEXEC, 3) : -1;
    if (fd < 0)
        error_format(error, ERROR_MACHINE, "cannot connect: %s",
                     !context       ? "no answer in time"
                     : context->err ? context->errstr
                                    : "no descriptor is free");
    return fd;
}

int dial(const struct address *address, int64_t timeout_ms, struct error *error) {
    struct attempt *attempt = mem_zeroed(1, sizeof *attempt);
    *attempt = (struct attempt){.host = mem_strdup(address->host),
                                .port = address->port,
                                .limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000},
                                .holders = 1};
    pthread_mutex_init(&attempt->lock, NULL);
    clock_cond_init(&attempt->ended);
    struct timespec deadline = clock_deadline(timeout_ms);
    pthread_t thread;
    int fd = -1;
    pthread_mutex_lock(&attempt->lock);
    if (dial_start_thread(&thread, connect_now, attempt, error)) {
        attempt->holders++;
        pthread_detach(thread);
        while (attempt->holders > 1 &&
               pthread_cond_timedwait(&attempt->ended, &attempt->lock, &deadline) != ETIMEDOUT) {
        }
        fd = take_socket(attempt->context, error);
    }
    unlock_and_drop(attempt);
    return fd;
}
