/* kfarm cache stats, verify, prune and clear. */
#include <stdio.h>

#include "base/json.h"
#include "farm/cli/command.h"
#include "farm/cli/output.h"

static const struct {
    const char *key, *label;
    size_t offset;
} COUNTS[] = {
    {"entries", "entries", offsetof(kfarm_cache_tally, entries)},
    {"input_lists", "input lists", offsetof(kfarm_cache_tally, input_lists)},
    {"twin_records", "twin records", offsetof(kfarm_cache_tally, twin_records)},
    {"compiler_notes", "compiler notes", offsetof(kfarm_cache_tally, compiler_notes)},
    {"timing_files", "timing files", offsetof(kfarm_cache_tally, timing_files)},
    {"temporaries", "temporaries", offsetof(kfarm_cache_tally, temporaries)},
    {"foreign", "not kfarm's", offsetof(kfarm_cache_tally, foreign)},
};

static size_t count_at(const kfarm_cache_tally *tally, size_t row) {
    return *(const size_t *)((const char *)tally + COUNTS[row].offset);
}

static size_t file_count(const kfarm_cache_tally *tally) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++)
        count += count_at(tally, i);
    return count - tally->foreign;
}

static const char *size_text(struct call *call, uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    return arena_printf(&call->arena, "%.*f %s", unit > 0, size, units[unit]);
}

static const char *setting(struct call *call, const char *name) {
    char *value = NULL;
    kfarm_settings_get(call->settings, name, &value, NULL);
    const char *copy = arena_strdup(&call->arena, value ? value : "");
    kfarm_free(value);
    return copy;
}

/* Leaves the object open. */
static struct jout write_tally(struct call *call, const kfarm_cache_tally *tally) {
    struct jout out = {.write = output_write};
    jout_object(&out, NULL);
    jout_text(&out, "dir", setting(call, "cache_dir"));
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++)
        jout_int(&out, COUNTS[i].key, (int64_t)count_at(tally, i));
    jout_int(&out, "bytes", (int64_t)tally->bytes);
    jout_int(&out, "capped_bytes", (int64_t)tally->capped_bytes);
    jout_int(&out, "timing_bytes", (int64_t)tally->timing_bytes);
    return out;
}

static kfarm_status run_stats(struct call *call) {
    kfarm_farm *farm;
    kfarm_cache_tally tally = {.size = sizeof tally};
    kfarm_status status = call_farm(call, &farm);
    if (status != KFARM_OK || (status = output_check(kfarm_cache_stats(farm, &tally))) != KFARM_OK)
        return status;
    const char *cap = setting(call, "cache_max_size");
    if (call->json) {
        struct jout out = write_tally(call, &tally);
        jout_text(&out, "max_size", *cap == '0' ? NULL : cap);
        jout_finish(&out);
        return KFARM_OK;
    }
    printf("%-15s %s\n", "cache", setting(call, "cache_dir"));
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++)
        printf("%-15s %zu\n", COUNTS[i].label, count_at(&tally, i));
    printf("%-15s %s, of which tuning results %s\n", "size", size_text(call, tally.bytes),
           size_text(call, tally.timing_bytes));
    printf("%-15s %s\n", "cap", *cap == '0' ? "none" : cap);
    return KFARM_OK;
}

struct damages {
    struct arena *arena;
    ARRAY(kfarm_damage) found;
    size_t repaired;
};

static void add_damage(void *user, const kfarm_damage *damage) {
    struct damages *damages = user;
    kfarm_damage copy = *damage;
    copy.path = arena_strdup(damages->arena, damage->path);
    copy.problem = arena_strdup(damages->arena, damage->problem);
    ARRAY_PUSH(damages->found, copy);
    damages->repaired += damage->repaired;
}

static void write_damages(struct jout out, const struct damages *damages) {
    jout_array(&out, "damaged");
    for (size_t i = 0; i < damages->found.count; i++) {
        jout_object(&out, NULL);
        jout_text(&out, "path", damages->found.items[i].path);
        jout_text(&out, "problem", damages->found.items[i].problem);
        jout_bool(&out, "repaired", damages->found.items[i].repaired);
        jout_end(&out);
    }
    jout_finish(&out);
}

static void print_damages(size_t files, const struct damages *damages, bool repair) {
    for (size_t i = 0; i < damages->found.count; i++) {
        const kfarm_damage *damage = &damages->found.items[i];
        printf("%s: %s%s\n", damage->path, damage->problem, damage->repaired ? " (repaired)" : "");
    }
    printf("%zu file%s checked, %zu damaged", files, plural(files), damages->found.count);
    if (repair)
        printf(", %zu repaired", damages->repaired);
    puts(damages->found.count && !repair ? "; --repair removes the damage" : "");
}

static kfarm_status run_verify(struct call *call) {
    kfarm_farm *farm;
    kfarm_status status = call_farm(call, &farm);
    if (status != KFARM_OK)
        return status;
    kfarm_cache_tally tally = {.size = sizeof tally};
    struct damages damages = {.arena = &call->arena};
    bool repair = call_switch(call, "repair", false);
    status = output_check(kfarm_cache_verify(farm, repair, add_damage, &damages, &tally));
    bool has_looked = status == KFARM_OK || file_count(&tally);
    if (has_looked && call->json)
        write_damages(write_tally(call, &tally), &damages);
    else if (has_looked)
        print_damages(file_count(&tally), &damages, repair);
    free(damages.found.items);
    return status;
}

static kfarm_status report_removed(struct call *call, kfarm_status status,
                                   const kfarm_cache_tally *removed) {
    if (output_check(status) != KFARM_OK && !file_count(removed))
        return status;
    size_t others = file_count(removed) - removed->entries;
    if (call->json) {
        struct jout out = write_tally(call, removed);
        jout_finish(&out);
    } else {
        printf("removed %zu entr%s and %zu other file%s: %s\n", removed->entries,
               removed->entries == 1 ? "y" : "ies", others, plural(others),
               size_text(call, removed->bytes));
    }
    return status;
}

static kfarm_status run_prune(struct call *call) {
    kfarm_farm *farm;
    kfarm_status status = call_farm(call, &farm);
    if (status != KFARM_OK)
        return status;
    kfarm_cache_tally removed = {.size = sizeof removed};
    status = kfarm_cache_prune(farm, call_text(call, "max-size"), call_text(call, "older-than"),
                               &removed);
    return report_removed(call, status, &removed);
}

static kfarm_status run_clear(struct call *call) {
    kfarm_farm *farm;
    kfarm_status status = call_farm(call, &farm);
    if (status != KFARM_OK)
        return status;
    kfarm_cache_tally removed = {.size = sizeof removed};
    status = kfarm_cache_clear(farm, call_switch(call, "timings", false), &removed);
    return report_removed(call, status, &removed);
}

const struct command COMMAND_CACHE_STATS = {
    .name = "cache stats",
    .summary = "Count the cache's files and bytes",
    .settings = "cache_dir",
    .json = true,
    .run = run_stats,
};

static const struct flag VERIFY_FLAGS[] = {
    {"repair", NULL, "Remove what is damaged, keeping sound timings", NULL},
    {0},
};

const struct command COMMAND_CACHE_VERIFY = {
    .name = "cache verify",
    .summary = "Check every file in the cache",
    .description = "Exits with 1 if a damaged file is left.",
    .flags = VERIFY_FLAGS,
    .settings = "cache_dir",
    .json = true,
    .run = run_verify,
};

static const struct flag PRUNE_FLAGS[] = {
    {"max-size", "SIZE", "Evict down to this size, such as 20G; 0 evicts every entry", NULL},
    {"older-than", "DURATION", "Evict what has not been used for this long, such as 30d", NULL},
    {0},
};

const struct command COMMAND_CACHE_PRUNE = {
    .name = "cache prune",
    .summary = "Evict the least recently used entries",
    .description = "Without --max-size it uses --cache-max-size, if that is set. It also removes "
                   "files that no entry needs. Tuning results stay.",
    .flags = PRUNE_FLAGS,
    .settings = "cache_dir cache_max_size",
    .json = true,
    .run = run_prune,
};

static const struct flag CLEAR_FLAGS[] = {
    {"timings", NULL, "Remove the tuning results too", NULL},
    {0},
};

const struct command COMMAND_CACHE_CLEAR = {
    .name = "cache clear",
    .summary = "Remove what kfarm compiled from the cache",
    .description = "Files that kfarm did not write stay, and no link is followed.",
    .flags = CLEAR_FLAGS,
    .settings = "cache_dir",
    .json = true,
    .run = run_clear,
};
