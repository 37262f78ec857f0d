/* Monotonic time. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <pthread.h>
#include <stdint.h>
#include <time.h>

/* The same scale in every process of one machine. */
int64_t clock_now_us(void);
int64_t clock_now_ms(void);
void clock_sleep_ms(int64_t duration_ms);
/* A condition variable whose timed waits take a clock_deadline. */
void clock_cond_init(pthread_cond_t *cond);
struct timespec clock_deadline(int64_t from_now_ms);

#endif
