/* A ranking is the record of a finished race. It has the winner and its field, which is the list of
 * configs that took part. */
#ifndef FARM_TUNE_STORED_RANKING_H
#define FARM_TUNE_STORED_RANKING_H

#include "cache/records.h"
#include "farm/spec/spec.h"
#include "farm/tune/race.h"
#include "protocol/device.h"

enum { STORED_RANKING_ID_BYTES = RECORDS_PREFIX_BYTES };

/* Why a config did not meet the winner. Stored in records: only append. */
enum absence {
    ABSENCE_NONE,        /* it did, or it could not be built or run */
    ABSENCE_CHOSEN,      /* by its cost or a callback, which depend on the problem */
    ABSENCE_MISSING,     /* it was not in the cache, and was not to be compiled */
    ABSENCE_PASSED_OVER, /* a search chose it and then did not judge it */
};

/* One config of the field, as stored. */
struct ranking_row {
    uint8_t config[STORED_RANKING_ID_BYTES];
    uint8_t trial[STORED_RANKING_ID_BYTES]; /* the start of its trial's key; zero if it had none */
    uint8_t standing;
    uint8_t absence;
};

struct stored_ranking {
    struct digest key; /* of its record */
    int64_t stamp_us;
    struct device_info device;
    const char *arch;
    const char *problem; /* its values as text */
    bool same_problem;   /* false: another with the same `key` */
    double repeat_ms;
    bool everyone;
    const struct ranking_row *rows, *winner;
    size_t row_count;
    const char *binary; /* the winner's */
    struct digest artifact_key, recipe;
    struct digest code;        /* from stored_ranking_code; zero if kfarm 0.1.0 stored it */
    struct bytes rival_inputs; /* from rival_inputs_find */
    size_t unjudged; /* configs that could not be judged; the winner is final only if none */
    bool unvetted;   /* kfarm 0.1.0 stored it, whatever had made the winner's rivals fail */

    /* These are 0 unless a search left some configs out, which are then not in the field. */
    size_t tried, slot_count;
    double budget_seconds;
    bool has_settled;      /* the search ended because more was unlikely to pay */
    const uint32_t *slots; /* of each row, little-endian */

    enum {
        STORED_RANKING_UNCHECKED,
        STORED_RANKING_CURRENT,
        STORED_RANKING_OUTDATED
    } currency; /* see store_ranking_is_current */
};

struct stored_rankings {
    struct stored_ranking *items;
    size_t count;
};

/* A group's rankings. Each is parsed once, since one group can serve thousands of problems. Zeroed
 * is empty. Both of its lists have the final rankings first, then those that left least out, and
 * then the newest. */
struct stored_ranking_index {
    struct map by_problem; /* from a problem's values as text to a struct stored_ranking_node */
    size_t count;
    struct stored_rankings all; /* made on first need */
    struct arena arena;
};

/* A null `method` takes the rankings of any. */
void stored_ranking_index_load(struct stored_ranking_index *index, const struct records *records,
                               const struct digest *method);
/* Passes over a record that is no ranking. A ranking replaces an earlier one with its key. */
void stored_ranking_index_add(struct stored_ranking_index *index, const struct record *record,
                              const struct digest *method);
/* The problem's own rankings, on any GPU. The list is in the arena, and points into the index. */
struct stored_rankings stored_ranking_index_own(const struct stored_ranking_index *index,
                                                const kfarm_spec *spec, size_t problem,
                                                struct arena *arena);
/* Those of every problem, with `same_problem` false. The index owns the list. */
struct stored_rankings stored_ranking_index_all(struct stored_ranking_index *index);
void stored_ranking_index_free(struct stored_ranking_index *index);

/* Parses a record's payload. It is false if that is no ranking, or is one of another `method`. */
bool stored_ranking_read(const msgpack_object *map, const struct digest *method,
                         struct arena *arena, struct stored_ranking *ranking);
void stored_ranking_write(const struct stored_ranking *ranking, const struct digest *method,
                          struct buf *out);
/* A problem's values as text, which is how a ranking names it. */
const char *stored_ranking_problem(const kfarm_spec *spec, size_t problem, struct arena *arena);
bool stored_ranking_is_for(const struct stored_ranking *ranking, const struct device_info *device);
void stored_ranking_config_id(const kfarm_spec *spec, size_t point,
                              uint8_t id[STORED_RANKING_ID_BYTES]);
/* Covers what a loser may be made from and the winner not, such as a file that only it includes.
 * It can be had before anything is compiled, but misses a header that only the compiler can name.
 */
struct digest stored_ranking_code(const kfarm_spec *spec);
/* The very cache entry that won, if the spec still has that race's source, headers, options,
 * recipe, `code` and `rival_inputs`; otherwise null. An equal binary would say nothing of the
 * losers. The caller frees the path. */
char *stored_ranking_find_entry(kfarm_farm *farm, const kfarm_spec *spec, const struct digest *code,
                                const char *arch, const struct stored_ranking *ranking);

#endif
