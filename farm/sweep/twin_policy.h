/* Decides which compiles look for a twin first. A look costs a run of the front end, and a find
 * saves the rest of a compile, so a sweep looks only while that pays. The sweeps of a search share
 * one policy, and any thread may use it. */
#ifndef FARM_SWEEP_TWIN_POLICY_H
#define FARM_SWEEP_TWIN_POLICY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Zeroed is a sweep that has not begun. */
struct twin_policy {
    bool is_of_search;
    atomic_int_fast64_t jobs;
    int64_t scouts;            /* the first jobs, which look whatever it costs */
    atomic_int_fast64_t asked; /* jobs that were told to look */
    atomic_int_fast64_t looks, look_us, twins;
    atomic_int_fast64_t compiles, compile_us;
};

/* Call it once for each job, as it starts. */
bool twin_policy_should_look(struct twin_policy *policy);
/* A time is 0 if that stage did not run. */
void twin_policy_record(struct twin_policy *policy, int64_t look_us, int64_t compile_us,
                        bool found_twin);

#endif
