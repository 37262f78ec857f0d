/* The chart of time against problem size. */
#include <math.h>
#include <string.h>

#include "farm/report/page.h"

enum { HEIGHT = 330, TOP = 10, BOTTOM = 285, COLOURS = 8, MOST_DOTS = 500 };

struct point {
    const struct ranking *ranking;
    double size;
    size_t series;
};

/* The problem values whose product is the size, and the points that follow from that choice. */
struct plot {
    struct map factors, series;
    struct point *points;
    size_t count;
    struct axis x, y;
};

struct range {
    double low_us, middle_us, high_us;
};

static struct range winners_range(struct page *page, const struct ranking *ranking) {
    (void)page;
    const struct row *winner = &ranking->rows.items[0];
    double low = report_number(winner->result, "q20_us");
    double high = report_number(winner->result, "q80_us"), time = winner->time_us;
    return (struct range){low > time / 1e3 && low < time ? low : time, time,
                          high > time && high < time * 1e3 ? high : time};
}

static struct range configs_range(struct page *page, const struct ranking *ranking) {
    const struct row *rows = report_by_time(ranking, &page->arena);
    return (struct range){report_quantile(rows, ranking->timed, 0.2),
                          report_quantile(rows, ranking->timed, 0.5),
                          report_quantile(rows, ranking->timed, 0.8)};
}

/* How many values a problem variable takes; 0 unless all of them can go on a log axis. */
static size_t count_sizes(const struct plot *plot, const char *name) {
    struct map seen = {0};
    bool usable = true;
    for (size_t i = 0; i < plot->count && usable; i++) {
        double size = report_number(plot->points[i].ranking->problem, name);
        usable = size > 1e-20 && size < 1e20;
        map_put(&seen, &size, sizeof size);
    }
    size_t count = usable ? seen.entries.count : 0;
    map_free(&seen);
    return count;
}

static int by_series_and_size(const void *first, const void *second) {
    const struct point *a = first, *b = second;
    if (a->series != b->series)
        return a->series < b->series ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

/* The values that vary but are no factor tell the series apart. False if two points coincide. */
static bool place_points(struct page *page, struct plot *plot, json_t *common) {
    map_free(&plot->series);
    for (struct point *point = plot->points; point < plot->points + plot->count; point++) {
        json_t *rest = json_object(), *value;
        const char *name;
        point->size = 1;
        json_object_foreach (point->ranking->problem, name, value) {
            if (map_has_text(&plot->factors, name))
                point->size *= json_number_value(value);
            else if (!json_object_get(common, name))
                json_object_set(rest, name, value);
        }
        const char *label = page_describe(page, rest);
        json_decref(rest);
        const struct map_entry *entry = map_put(&plot->series, label, strlen(label));
        point->series = (size_t)(entry - plot->series.entries.items);
    }
    qsort(plot->points, plot->count, sizeof *plot->points, by_series_and_size);
    for (size_t i = 1; i < plot->count; i++)
        if (by_series_and_size(&plot->points[i - 1], &plot->points[i]) == 0)
            return false;
    return true;
}

static bool is_common(const struct plot *plot, const char *name, const json_t *value) {
    for (size_t i = 0; i < plot->count; i++)
        if (!json_equal(json_object_get(plot->points[i].ranking->problem, name), value))
            return false;
    return true;
}

/* The size is the product of the numbers that vary. Where that confuses two problems, as in a grid
 * of rows and columns, it is the one with the most values. */
static bool choose_size(struct page *page, struct plot *plot) {
    json_t *common = json_object(), *value;
    const char *name, *richest = NULL;
    size_t most = 1;
    json_object_foreach (plot->points[0].ranking->problem, name, value) {
        size_t count = count_sizes(plot, name);
        if (is_common(plot, name, value))
            json_object_set(common, name, value);
        else if (count > 1)
            map_add_text(&plot->factors, name);
        richest = count > most ? name : richest;
        most = count > most ? count : most;
    }
    if (richest && !place_points(page, plot, common)) {
        map_free(&plot->factors);
        map_add_text(&plot->factors, richest);
        place_points(page, plot, common);
    }
    json_decref(common);
    return richest != NULL;
}

static void draw_series(struct page *page, const struct plot *plot, size_t first, size_t count,
                        bool winners) {
    const struct point *points = plot->points + first;
    struct range *ranges = arena_alloc(&page->arena, count, sizeof *ranges);
    for (size_t i = 0; i < count; i++)
        ranges[i] = (winners ? winners_range : configs_range)(page, points[i].ranking);
    page_put(page, "<g class=c%zu><polygon class=band points='",
             winners ? points->series : COLOURS - 1);
    for (size_t i = 0; i < 2 * count; i++) {
        size_t at = i < count ? i : 2 * count - 1 - i;
        page_put(page, "%.1f,%.1f ", axis_place(&plot->x, points[at].size),
                 axis_place(&plot->y, i < count ? ranges[at].low_us : ranges[at].high_us));
    }
    page_put(page, "'/><polyline class='line%s' points='", winners ? "" : " dashed");
    for (size_t i = 0; i < count; i++)
        page_put(page, "%.1f,%.1f ", axis_place(&plot->x, points[i].size),
                 axis_place(&plot->y, ranges[i].middle_us));
    page_put(page, "'/>");
    for (size_t i = 0; winners && plot->count <= MOST_DOTS && i < count; i++) {
        const struct ranking *ranking = points[i].ranking;
        page_put(page,
                 "<circle class=dot cx='%.1f' cy='%.1f' r='4'><title>%s: %s\n%s</title></circle>",
                 axis_place(&plot->x, points[i].size), axis_place(&plot->y, ranges[i].middle_us),
                 page_describe(page, ranking->problem), page_time(page, ranges[i].middle_us),
                 page_describe(page, json_object_get(ranking->rows.items[0].result, "config")));
    }
    page_put(page, "</g>");
}

static void fit_axes(struct page *page, struct plot *plot, bool with_configs) {
    double least = INFINITY, most = 0, least_us = INFINITY, most_us = 0;
    for (size_t i = 0; i < plot->count; i++) {
        const struct ranking *ranking = plot->points[i].ranking;
        struct range winner = winners_range(page, ranking);
        least = fmin(least, plot->points[i].size);
        most = fmax(most, plot->points[i].size);
        least_us = fmin(least_us, winner.low_us);
        most_us = fmax(most_us, winner.high_us);
        if (with_configs)
            most_us = fmax(most_us, configs_range(page, ranking).high_us);
    }
    plot->x = axis_log(least, most, CHART_LEFT, CHART_RIGHT, false);
    plot->y = axis_log(least_us, most_us, BOTTOM, TOP, true);
}

static void draw_keys(struct page *page, const struct plot *plot, bool with_configs) {
    size_t series = plot->series.entries.count;
    page_put(page, "<p>");
    for (size_t i = 0; i < series && i < COLOURS; i++)
        page_put(page, "<span class='key c%zu'>%s</span>", i,
                 series > 1 ? plot->series.entries.items[i].key : "winner");
    if (with_configs)
        page_put(page, "<span class='key c%d'>median config</span>", COLOURS - 1);
    if (series > COLOURS)
        page_put(page, "%zu more lines are left out. ", series - COLOURS);
    page_put(page,
             "Bands span 20%% to 80%% of a winner's samples%s. Both axes are logarithmic.</p>",
             with_configs ? ", and of all configs" : "");
}

static void draw_plot(struct page *page, struct plot *plot) {
    bool with_configs = plot->series.entries.count == 1 && plot->points[0].ranking->timed > 1;
    while (plot->points[plot->count - 1].series >= COLOURS)
        plot->count--;
    fit_axes(page, plot, with_configs);
    page_put(page, "<section><h2>Time against problem size</h2>");
    draw_keys(page, plot, with_configs);
    page_put(page, "<div class=scroll>");
    chart_open(page, CHART_WIDTH, HEIGHT, "Time against problem size");
    axis_draw_x(page, &plot->x, 10, TOP, BOTTOM);
    axis_draw_y(page, &plot->y, 7, CHART_LEFT, CHART_RIGHT);
    if (with_configs)
        draw_series(page, plot, 0, plot->count, false);
    for (size_t first = 0, end = 1; end <= plot->count; end++) {
        if (end == plot->count || plot->points[end].series != plot->points[first].series) {
            draw_series(page, plot, first, end - first, true);
            first = end;
        }
    }
    page_put(page, "<text class=mid x='%d' y='%d'>", (CHART_LEFT + CHART_RIGHT) / 2, HEIGHT - 6);
    for (size_t i = 0; i < plot->factors.entries.count; i++)
        page_put(page, "%s%s", i ? " × " : "",
                 page_escape(page, plot->factors.entries.items[i].key));
    page_put(page, "</text></svg></div></section>\n");
}

void sizes_draw(struct page *page, const struct subject *subject) {
    size_t problems = subject->rankings.entries.count;
    struct plot plot = {.points = arena_alloc(&page->arena, problems, sizeof *plot.points)};
    for (size_t i = 0; i < problems; i++)
        if (REPORT_RANKING(subject, i)->timed)
            plot.points[plot.count++].ranking = REPORT_RANKING(subject, i);
    if (plot.count > 1 && choose_size(page, &plot))
        draw_plot(page, &plot);
    map_free(&plot.factors);
    map_free(&plot.series);
}
