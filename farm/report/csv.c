/* A row for each result, quoted as RFC 4180 has it. */
#include <string.h>

#include "farm/report/report.h"

/* The members of a result that hold the spec's own names, which become columns like config.BLOCK.
 */
static const char *const GROUPS[] = {"problem", "config"};

static const char *const COLUMNS[] = {
    "status",
    "time_us",
    "min_us",
    "q20_us",
    "mean_us",
    "q80_us",
    "max_us",
    "gb_per_s",
    "tflop_per_s",
    "bandwidth_share",
    "flop_share",
    "tie",
    "checked",
    "finalist",
    "throttled",
    "stored",
    "registers",
    "shared_bytes",
    "dynamic_shared_bytes",
    "spill_store_bytes",
    "spill_load_bytes",
    "compile_us",
    "origin",
    "arch",
    "binary",
    "log",
    "tried",
    "configs",
};

/* A spreadsheet runs text that starts like a formula, even after spaces, unless ' comes first. */
static void put_text(struct buf *out, const char *text) {
    char first = text[strspn(text, " ")];
    bool formula = first && strchr("=+-@\t\r\n", first);
    bool quoted = formula || strpbrk(text, ",;\t\"\r\n");
    buf_printf(out, "%s%s", quoted ? "\"" : "", formula ? "'" : "");
    for (; *text; text++)
        buf_append(out, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    buf_puts(out, quoted ? "\"" : "");
}

static void put_cell(struct buf *out, const json_t *value) {
    buf_putc(out, ',');
    if (json_is_string(value))
        put_text(out, json_string_value(value));
    else
        report_value(out, value);
}

static void find_names(const kfarm_report *report, const char *group, struct map *names) {
    size_t i, j;
    json_t *run, *result, *value;
    const char *name;
    json_array_foreach (report->runs, i, run) {
        json_array_foreach (json_object_get(run, "results"), j, result) {
            json_object_foreach (json_object_get(result, group), name, value) {
                map_add_text(names, name);
            }
        }
    }
}

static void put_header(struct buf *out, const struct map *names) {
    struct arena arena = {0};
    buf_puts(out, "spec,gpu,mode");
    for (size_t i = 0; i < COUNT_OF(GROUPS); i++) {
        for (size_t j = 0; j < names[i].entries.count; j++) {
            buf_putc(out, ',');
            put_text(out, arena_printf(&arena, "%s.%s", GROUPS[i], names[i].entries.items[j].key));
        }
    }
    buf_puts(out, ",rank,samples");
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        buf_printf(out, ",%s", COLUMNS[i]);
    buf_puts(out, "\r\n");
    arena_free(&arena);
}

static void put_ranking(struct buf *out, const struct subject *subject,
                        const struct ranking *ranking, const struct map *names) {
    for (size_t at = 0; at < ranking->rows.count; at++) {
        const json_t *result = ranking->rows.items[at].result;
        put_text(out, subject->spec);
        put_cell(out, json_object_get(subject->device, "name"));
        buf_putc(out, ',');
        put_text(out, subject->mode);
        for (size_t i = 0; i < COUNT_OF(GROUPS); i++)
            for (size_t j = 0; j < names[i].entries.count; j++)
                put_cell(out, json_object_get(json_object_get(result, GROUPS[i]),
                                              names[i].entries.items[j].key));
        buf_putc(out, ',');
        if (at < ranking->timed)
            buf_printf(out, "%zu", at + 1);
        buf_printf(out, ",%zu", json_array_size(json_object_get(result, "samples_us")));
        for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
            put_cell(out, json_object_get(result, COLUMNS[i]));
        buf_puts(out, "\r\n");
    }
}

void csv_write(const kfarm_report *report, struct buf *out) {
    struct map names[COUNT_OF(GROUPS)] = {0};
    for (size_t i = 0; i < COUNT_OF(GROUPS); i++)
        find_names(report, GROUPS[i], &names[i]);
    put_header(out, names);
    for (size_t i = 0; i < report->subjects.entries.count; i++) {
        const struct subject *subject = REPORT_SUBJECT(report, i);
        for (size_t j = 0; j < subject->rankings.entries.count; j++)
            put_ranking(out, subject, REPORT_RANKING(subject, j), names);
    }
    for (size_t i = 0; i < COUNT_OF(GROUPS); i++)
        map_free(&names[i]);
}
