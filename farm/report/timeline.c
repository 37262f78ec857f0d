/* What each worker and the GPU did during one run. */
#include <math.h>
#include <string.h>

#include "farm/report/page.h"

enum { MOST_WORKERS = 1024, MOST_TITLES = 1500, TOP = 6, LANES_HEIGHT = 420, GPU_LANE = 22 };

enum kind { COMPILED, SHARED, REJECTED, SCREENED, FINALS, KIND_COUNT };

static const struct {
    const char *label;
    int colour;
} KINDS[KIND_COUNT] = {
    [COMPILED] = {"compiled", 0},
    [SHARED] = {"took a twin's binary", 4},
    [REJECTED] = {"failed", 3},
    [SCREENED] = {"checked and screened", 2},
    [FINALS] = {"finalists side by side", 1},
};

struct span {
    double started_us, finished_us;
    int worker; /* -1 for the GPU */
    enum kind kind;
    json_t *config;
};

struct timeline {
    ARRAY(struct span) spans;
    double first_us, last_us;
    int workers;
    bool has[KIND_COUNT], has_gpu;
};

static void add_span(struct timeline *timeline, struct span span) {
    if (!(span.started_us > 0 && span.finished_us > span.started_us && span.finished_us < 1e18))
        return;
    ARRAY_PUSH(timeline->spans, span);
    timeline->first_us = fmin(timeline->first_us, span.started_us);
    timeline->last_us = fmax(timeline->last_us, span.finished_us);
    timeline->workers = span.worker >= timeline->workers ? span.worker + 1 : timeline->workers;
    timeline->has[span.kind] = true;
    timeline->has_gpu |= span.worker < 0;
}

static void add_result(struct timeline *timeline, json_t *result) {
    json_t *config = json_object_get(result, "config");
    double worker = report_number(result, "worker");
    bool ok = strcmp(report_text(result, "status"), "ok") == 0;
    enum kind kind = !ok && !*report_text(result, "binary")                 ? REJECTED
                     : strcmp(report_text(result, "origin"), "shared") == 0 ? SHARED
                                                                            : COMPILED;
    if (worker >= 0 && worker < MOST_WORKERS)
        add_span(timeline,
                 (struct span){report_number(result, "started_us"),
                               report_number(result, "finished_us"), (int)worker, kind, config});
    add_span(timeline, (struct span){report_number(result, "gpu_started_us"),
                                     report_number(result, "gpu_finished_us"), -1,
                                     ok ? SCREENED : REJECTED, config});
}

/* The finals follow the last screening. With several specs there were several, of which the
 * summary gives only the first's start, so they are drawn only where that is unambiguous. */
static void add_finals(struct timeline *timeline, const json_t *summary) {
    double started_us = report_number(summary, "finals_us");
    bool is_last = true;
    for (size_t i = 0; i < timeline->spans.count; i++)
        is_last &= timeline->spans.items[i].started_us <= started_us;
    if (is_last && timeline->has_gpu)
        add_span(timeline, (struct span){started_us, report_number(summary, "finished_us"), -1,
                                         FINALS, NULL});
}

static void draw_spans(struct page *page, const struct timeline *timeline, const struct axis *x,
                       double lane) {
    bool titled = timeline->spans.count <= MOST_TITLES;
    for (size_t i = 0; i < timeline->spans.count; i++) {
        const struct span *span = &timeline->spans.items[i];
        double left = axis_place(x, span->started_us - timeline->first_us);
        double width = fmax(axis_place(x, span->finished_us - timeline->first_us) - left, 0.8);
        page_put(page, "<rect class='span c%d' x='%.1f' y='%.1f' width='%.1f' height='%.1f'>",
                 KINDS[span->kind].colour, left,
                 TOP + lane * (span->worker < 0 ? timeline->workers + 0.3 : span->worker), width,
                 span->worker < 0 ? GPU_LANE - 8.0 : lane * 0.8);
        if (titled)
            page_put(page, "<title>%s\n%s</title>",
                     page_time(page, span->finished_us - span->started_us),
                     page_describe(page, span->config));
        page_put(page, "</rect>");
    }
}

static void draw_chart(struct page *page, const struct timeline *timeline) {
    double lane = fmin(18, (double)LANES_HEIGHT / fmax(timeline->workers, 1));
    double gpu_top = TOP + lane * timeline->workers;
    double bottom = gpu_top + (timeline->has_gpu ? GPU_LANE + 2 : 0);
    struct axis x = {
        0, timeline->last_us - timeline->first_us, CHART_LEFT + 10, CHART_RIGHT, false, true};
    chart_open(page, CHART_WIDTH, (int)bottom + 24, "What each worker did, and when");
    axis_draw_x(page, &x, 10, 0, bottom);
    for (int i = 0; i < timeline->workers; i += (int)ceil(14 / lane))
        page_put(page, "<text class=end x='%d' y='%.1f'>worker %d</text>", CHART_LEFT + 2,
                 TOP + lane * (i + 0.4) + 4, i);
    if (timeline->has_gpu)
        page_put(page, "<text class='end won' x='%d' y='%.1f'>GPU</text>", CHART_LEFT + 2,
                 gpu_top + lane * 0.3 + 11);
    draw_spans(page, timeline, &x, lane);
    page_put(page, "</svg>");
}

void timeline_draw(struct page *page, json_t *run, size_t number, size_t runs) {
    const json_t *summary = json_object_get(run, "summary");
    double started_us = report_number(summary, "started_us");
    struct timeline timeline = {.first_us = started_us > 0 ? started_us : INFINITY};
    size_t i;
    json_t *result;
    json_array_foreach (json_object_get(run, "results"), i, result)
        add_result(&timeline, result);
    add_finals(&timeline, summary);
    if (!timeline.spans.count)
        return;

    page_put(page, "<section><h2>Timeline");
    if (runs > 1)
        page_put(page, " <small>run %zu of %zu</small>", number, runs);
    page_put(page, "</h2><p>");
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (timeline.has[kind])
            page_put(page, "<span class='key c%d'>%s</span>", KINDS[kind].colour,
                     KINDS[kind].label);
    page_put(page, "%s in all.</p><div class=scroll>",
             page_time(page, timeline.last_us - timeline.first_us));
    draw_chart(page, &timeline);
    page_put(page, "</div></section>\n");
    free(timeline.spans.items);
}
