#include "base/clock.h"

#include <errno.h>

int64_t clock_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_ms(void) {
    return clock_now_us() / 1000;
}

struct timespec clock_deadline(int64_t from_now_ms) {
    const int64_t century_ms = INT64_C(100) * 365 * 24 * 3600 * 1000;
    int64_t at_us = clock_now_us() + (from_now_ms < century_ms ? from_now_ms : century_ms) * 1000;
    return (struct timespec){.tv_sec = at_us / 1000000, .tv_nsec = at_us % 1000000 * 1000};
}

void clock_sleep_ms(int64_t duration_ms) {
    struct timespec until = clock_deadline(duration_ms);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
}

void clock_cond_init(pthread_cond_t *cond) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}
