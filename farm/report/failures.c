/* The configs that failed or were pruned, grouped by cause. */
#include <ctype.h>
#include <string.h>

#include "farm/report/page.h"

enum { MOST_CAUSES = 50, MOST_EXAMPLES = 8, LINE_BYTES = 160, LOG_BYTES = 4000 };

struct cause {
    const char *status, *line;
    json_t *examples[MOST_EXAMPLES];
    size_t count;
};

static const char *log_of(const json_t *result) {
    return *report_text(result, "log") ? report_text(result, "log")
                                       : report_text(result, "message");
}

/* A compiler's first error, and anything else's first line. */
static const char *telling_line(struct page *page, const char *log) {
    const char *start = strstr(log, "error");
    for (start = start ? start : log; start > log && start[-1] != '\n';)
        start--;
    return arena_copy(&page->arena, start, strcspn(start, "\n"));
}

/* Messages that differ only in their numbers have one cause. A compiler's line number is kept. */
static void put_key(struct buf *key, const char *status, const char *line) {
    const char *place_end = strstr(line, "): ");
    buf_truncate(key, 0);
    buf_printf(key, "%s\n", status);
    for (; *line; line++)
        if ((place_end && line < place_end) ||
            !(isdigit((unsigned char)*line) || strchr("+-.", *line)))
            buf_putc(key, *line);
}

static void add_failure(struct page *page, struct map *causes, json_t *result) {
    const char *status = report_text(result, "status"), *line = telling_line(page, log_of(result));
    struct buf key = {0};
    put_key(&key, status, line);
    struct map_entry *entry = map_put(causes, key.data, key.size);
    buf_free(&key);
    if (!entry->value)
        entry->value = arena_copy(&page->arena, &(struct cause){.status = status, .line = line},
                                  sizeof(struct cause));
    struct cause *cause = entry->value;
    if (cause->count < MOST_EXAMPLES)
        cause->examples[cause->count] = result;
    cause->count++;
}

static int commonest_first(const void *first, const void *second) {
    const struct map_entry *a = first, *b = second;
    size_t x = ((const struct cause *)a->value)->count, y = ((const struct cause *)b->value)->count;
    return x != y ? (x < y) - (x > y) : strcmp(a->key, b->key);
}

static void draw_cause(struct page *page, const struct cause *cause, bool with_problem) {
    page_put(page,
             "<details class=cause><summary><b>%zu</b> <span class='tag c%d'>%s</span> "
             "<code>%s</code></summary><pre>",
             cause->count, strcmp(cause->status, "pruned") == 0 ? 7 : 3,
             page_escape(page, cause->status), page_excerpt(page, cause->line, LINE_BYTES));
    for (size_t i = 0; i < cause->count && i < MOST_EXAMPLES; i++) {
        if (with_problem)
            page_put(page,
                     "%s: ", page_describe(page, json_object_get(cause->examples[i], "problem")));
        page_put(page, "%s\n", page_describe(page, json_object_get(cause->examples[i], "config")));
    }
    if (cause->count > MOST_EXAMPLES)
        page_put(page, "and %zu more\n", cause->count - MOST_EXAMPLES);
    page_put(page, "\n%s</pre></details>\n",
             page_excerpt(page, log_of(cause->examples[0]), LOG_BYTES));
}

void failures_draw(struct page *page, const struct subject *subject) {
    struct map causes = {0};
    for (size_t i = 0; i < subject->rankings.entries.count; i++) {
        const struct ranking *ranking = REPORT_RANKING(subject, i);
        for (size_t j = ranking->timed; j < ranking->rows.count; j++)
            if (strcmp(report_text(ranking->rows.items[j].result, "status"), "ok") != 0)
                add_failure(page, &causes, ranking->rows.items[j].result);
    }
    size_t count = causes.entries.count;
    if (count) {
        /* This spoils the map for look-ups, and there are no more. */
        qsort(causes.entries.items, count, sizeof *causes.entries.items, commonest_first);
        page_put(page, "<section><h2>Failures</h2><p>By cause. Open one for its configs, and the "
                       "whole message of the first.</p>");
        for (size_t i = 0; i < count && i < MOST_CAUSES; i++)
            draw_cause(page, causes.entries.items[i].value, subject->rankings.entries.count > 1);
        if (count > MOST_CAUSES)
            page_put(page, "<p>The CSV has %zu more causes.</p>", count - MOST_CAUSES);
        page_put(page, "</section>\n");
    }
    map_free(&causes);
}
