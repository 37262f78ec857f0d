/* A crown: the record of a finished race, with its winner and the field that it beat. */
#ifndef FARM_TUNE_CROWN_H
#define FARM_TUNE_CROWN_H

#include "farm/tune/tuning.h"

enum { CROWN_ID_BYTES = 8 };

/* One config of the field, as stored. */
struct place {
    uint8_t config[CROWN_ID_BYTES];
    uint8_t trial[CROWN_ID_BYTES]; /* the start of its trial's key; zero if it had none */
    uint8_t standing;
    uint8_t passed_over;
};

struct crown {
    int64_t stamp_us;
    struct device_info device;
    const char *arch;
    const char *problem; /* its values as text */
    bool same_problem;   /* false: another with the same `key` */
    double repeat_ms;
    bool everyone;
    const struct place *places, *winner;
    size_t place_count;
    const char *binary; /* the winner's */
    struct digest artifact_key;
};

struct crowns {
    struct crown *items;
    size_t count;
};

/* Those in the problem's group that were timed by this tuning's method, on any GPU. The problem's
 * own come first, and then the newest. */
struct crowns crowns_find(kfarm_tuning *tuning, struct problem *problem, struct arena *arena);
/* The same with no tuning. A null `method` takes any. */
struct crowns crowns_among(const struct records *records, const kfarm_spec *spec, size_t problem,
                           const struct digest *method, struct arena *arena);
bool crown_is_for(const struct crown *crown, const struct device_info *device);
void crown_config_id(const kfarm_spec *spec, size_t point, uint8_t id[CROWN_ID_BYTES]);
/* The entry that gives the crown's binary for the crown's own problem today, or null. The caller
 * frees the path. */
char *crown_find_entry(kfarm_farm *farm, const kfarm_spec *spec, const char *arch,
                       const struct crown *crown);
/* Whether `built` comes of the same source, headers and options as the crown's winner. */
bool crown_has_program(kfarm_tuning *tuning, const struct crown *crown, const kfarm_result *built);
/* Unless a race was `run`, a crown that is stored for this very field is left as it is. */
bool crown_save(kfarm_tuning *tuning, struct problem *problem, bool run);

#endif
