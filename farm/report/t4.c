/* T4, the open autotuning results format. Where Kernel Tuner's files go beyond the schema, this
 * follows them, since readers expect it. Times are in milliseconds. */
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "farm/report/report.h"

/* A config whose outcome is not listed was never tried, and is left out. */
static const struct verdict {
    kfarm_outcome outcome;
    const char *invalidity;
    const char *time; /* what stands in place of one */
} VERDICTS[] = {
    {KFARM_OUTCOME_OK, "correct", NULL},
    {KFARM_OUTCOME_COMPILE_ERROR, "compile", "CompilationFailedConfig"},
    {KFARM_OUTCOME_CRASHED, "compile", "CompilationFailedConfig"},
    {KFARM_OUTCOME_TIMEOUT, "timeout", "RuntimeFailedConfig"},
    {KFARM_OUTCOME_LAUNCH_ERROR, "runtime", "RuntimeFailedConfig"},
    {KFARM_OUTCOME_FAULT, "runtime", "RuntimeFailedConfig"},
    {KFARM_OUTCOME_WRONG, "correctness", "RuntimeFailedConfig"},
    {KFARM_OUTCOME_PRUNED, "constraints", "InvalidConfig"},
};

static const struct verdict *verdict_of(const struct row *row) {
    const char *status = report_text(row->result, "status");
    for (size_t i = 0; i < COUNT_OF(VERDICTS); i++)
        if (strcmp(status, kfarm_outcome_name(VERDICTS[i].outcome)) == 0)
            return VERDICTS[i].time || !isnan(row->time_us) ? &VERDICTS[i] : NULL;
    return NULL;
}

static void write_members(struct jout *out, json_t *values) {
    const char *name;
    json_t *value;
    json_object_foreach (values, name, value) {
        if (json_is_integer(value))
            jout_int(out, name, json_integer_value(value));
        else if (json_is_real(value))
            jout_float(out, name, json_real_value(value));
        else if (json_is_boolean(value))
            jout_bool(out, name, json_is_true(value));
        else
            jout_text(out, name, json_string_value(value));
    }
}

static void write_times(struct jout *out, const json_t *result) {
    double compile_ms = fmax(report_number(result, "compile_us"), 0) / 1e3, total_ms = 0;
    jout_object(out, "times");
    jout_float(out, "compilation_time", compile_ms);
    jout_float(out, "compilation", compile_ms);
    jout_array(out, "runtimes");
    size_t i;
    json_t *sample;
    json_array_foreach (json_object_get(result, "samples_us"), i, sample) {
        jout_float(out, NULL, json_number_value(sample) / 1e3);
        total_ms += json_number_value(sample) / 1e3;
    }
    jout_end(out);
    jout_float(out, "benchmark", total_ms);
    jout_end(out);
}

static void write_measurement(struct jout *out, const char *name, const char *unit, double value,
                              const char *instead) {
    if (isnan(value) && !instead)
        return;
    jout_object(out, NULL);
    jout_text(out, "name", name);
    if (instead)
        jout_text(out, "value", instead);
    else
        jout_float(out, "value", value);
    jout_text(out, "unit", unit);
    jout_end(out);
}

static void write_row(struct jout *out, const struct subject *subject, const struct row *row) {
    const struct verdict *verdict = verdict_of(row);
    if (!verdict)
        return;
    jout_object(out, NULL);
    jout_object(out, "configuration");
    /* T4 knows nothing of problems, and its readers take a configuration to be unique. */
    if (subject->rankings.entries.count > 1)
        write_members(out, json_object_get(row->result, "problem"));
    write_members(out, json_object_get(row->result, "config"));
    jout_end(out);
    write_times(out, row->result);
    jout_text(out, "invalidity", verdict->invalidity);
    jout_int(out, "correctness", verdict->outcome == KFARM_OUTCOME_OK);
    jout_strings(out, "objectives", (struct strings){(const char *const[]){"time"}, 1});
    jout_array(out, "measurements");
    write_measurement(out, "time", "ms", row->time_us / 1e3, verdict->time);
    write_measurement(out, "bandwidth", "GB/s", report_number(row->result, "gb_per_s"), NULL);
    write_measurement(out, "throughput", "TFLOP/s", report_number(row->result, "tflop_per_s"),
                      NULL);
    jout_end(out);
    jout_bool(out, "checked", report_flag(row->result, "checked"));
    if (report_is_partial(row->result)) {
        jout_int(out, "tried", json_integer_value(json_object_get(row->result, "tried")));
        jout_int(out, "configs", json_integer_value(json_object_get(row->result, "configs")));
    }
    jout_text(out, "spec", subject->spec);
    jout_text(out, "gpu", report_text(subject->device, "name"));
    jout_end(out);
}

void t4_write(const kfarm_report *report, struct buf *text) {
    struct jout out = {.write = buf_write, .user = text};
    jout_object(&out, NULL);
    jout_text(&out, "schema_version", "1.0.0");
    jout_object(&out, "metadata");
    jout_text(&out, "timeunit", "milliseconds");
    jout_text(&out, "tuner", "kfarm " KFARM_VERSION);
    jout_end(&out);
    jout_array(&out, "results");
    for (size_t i = 0; i < report->subjects.entries.count; i++) {
        const struct subject *subject = REPORT_SUBJECT(report, i);
        for (size_t j = 0; j < subject->rankings.entries.count; j++)
            for (size_t k = 0; k < REPORT_RANKING(subject, j)->rows.count; k++)
                write_row(&out, subject, &REPORT_RANKING(subject, j)->rows.items[k]);
    }
    jout_finish(&out);
}
