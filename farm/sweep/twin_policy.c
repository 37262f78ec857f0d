#include "farm/sweep/twin_policy.h"

enum {
    SMALL_SWEEP_JOBS = 32, /* too few to learn from, and too few to lose much on */
    TWIN_CREDIT_US = 1000000,
};

/* Of the sweep's expected compile time, what may be lost on looks that find nothing. A search risks
 * more, since it meets twins only once it tries the neighbours of its leaders. */
static const double SWEEP_STAKE = 0.01, SEARCH_STAKE = 0.05;

static bool pays(const struct twin_policy *policy) {
    if (policy->jobs <= SMALL_SWEEP_JOBS || policy->asked < policy->scouts || !policy->compiles)
        return true;
    double compile_us = (double)policy->compile_us / (double)policy->compiles;
    double lost_us = (double)policy->look_us - (double)policy->twins * compile_us;
    double stake = policy->is_of_search ? SEARCH_STAKE : SWEEP_STAKE;
    /* A twin also spares a timing, and shows that more may come. */
    return lost_us <
           stake * compile_us * (double)policy->jobs + (policy->twins ? TWIN_CREDIT_US : 0);
}

bool twin_policy_should_look(struct twin_policy *policy) {
    bool look = pays(policy);
    policy->asked += look;
    return look;
}

void twin_policy_record(struct twin_policy *policy, int64_t look_us, int64_t compile_us,
                        bool found_twin) {
    policy->looks += look_us > 0;
    policy->look_us += look_us;
    policy->twins += found_twin;
    policy->compiles += compile_us > 0;
    policy->compile_us += compile_us;
}
