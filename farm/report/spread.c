/* The charts of one problem's configs: all of them by time, and each param's effect. */
#include <math.h>
#include <string.h>

#include "farm/report/page.h"

enum { HEIGHT = 240, TOP = 10, BOTTOM = 198, MOST_DOTS = 256 };
enum { PANEL_WIDTH = 320, PANEL_RIGHT = 300, LANE = 20, MOST_LANES = 16, LABEL_BYTES = 16 };
#define NEAR_BEST 1.05

static void draw_dot(struct page *page, const struct row *row, double x, double y, bool winner) {
    page_put(page,
             "<circle class='dot c%d' cx='%.1f' cy='%.1f' r='%g'><title>%s\n%s</title></circle>",
             winner ? 1 : 0, x, y, winner ? 4.5 : 2.8, page_time(page, row->time_us),
             page_describe(page, json_object_get(row->result, "config")));
}

void spread_draw(struct page *page, const struct ranking *ranking) {
    size_t count = ranking->timed, near = 0;
    if (count < 2)
        return;
    const struct row *rows = report_by_time(ranking, &page->arena), *winner = ranking->rows.items;
    while (near < count && rows[near].time_us <= NEAR_BEST * winner->time_us)
        near++;
    page_put(
        page,
        "<h3>Spread of configs</h3><p>%zu of %zu %s within 5%% of the winner. The median takes "
        "%.2f× its time, and the slowest %.2f×.</p><div class=scroll>",
        near, count, near == 1 ? "is" : "are", report_quantile(rows, count, 0.5) / winner->time_us,
        rows[count - 1].time_us / winner->time_us);

    struct axis x = {0.5, (double)count + 0.5, CHART_LEFT + 6, CHART_RIGHT, false, false};
    struct axis y = axis_log(rows[0].time_us, rows[count - 1].time_us, BOTTOM, TOP, true);
    chart_open(page, CHART_WIDTH, HEIGHT, "Every config, from fastest to slowest");
    axis_draw_x(page, &x, count < 10 ? (int)count : 10, TOP, BOTTOM);
    axis_draw_y(page, &y, 6, CHART_LEFT, CHART_RIGHT);
    /* Past MOST_DOTS, evenly spaced configs stand for the rest: the curve only ever rises. */
    size_t dots = count < MOST_DOTS ? count : MOST_DOTS, winners_place = 0;
    for (size_t i = 0; i < dots; i++) {
        size_t at = i * (count - 1) / (dots - 1);
        draw_dot(page, &rows[at], axis_place(&x, (double)at + 1), axis_place(&y, rows[at].time_us),
                 false);
    }
    while (rows[winners_place].result != winner->result)
        winners_place++;
    draw_dot(page, winner, axis_place(&x, (double)winners_place + 1),
             axis_place(&y, winner->time_us), true);
    page_put(page, "<text class=mid x='%d' y='%d'>configs, fastest first</text></svg></div>\n",
             (CHART_LEFT + CHART_RIGHT) / 2, HEIGHT - 6);
}

/* The configs that have one value of a param, by time. */
struct lane {
    json_t *value;
    const char *label;
    ARRAY(struct row) rows;
};

struct effect {
    const char *param;
    struct lane *lanes; /* the fastest first */
    size_t count, place;
    double ratio; /* of the slowest lane's best to the fastest lane's */
};

static struct effect effect_of(struct page *page, const char *param, const struct row *rows,
                               size_t count) {
    struct effect effect = {param, arena_alloc(&page->arena, count, sizeof(struct lane)), 0, 0, 1};
    struct map lanes = {0};
    struct buf label = {0};
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_object_get(json_object_get(rows[i].result, "config"), param);
        buf_truncate(&label, 0);
        report_value(&label, value);
        struct map_entry *entry = map_put(&lanes, buf_text(&label), label.size);
        struct lane *lane = entry->value;
        if (!lane) {
            entry->value = lane = &effect.lanes[effect.count++];
            *lane = (struct lane){.value = value, .label = arena_strdup(&page->arena, entry->key)};
            effect.ratio = rows[i].time_us / rows[0].time_us;
        }
        ARRAY_PUSH(lane->rows, rows[i]);
    }
    buf_free(&label);
    map_free(&lanes);
    return effect;
}

static int by_value(const void *first, const void *second) {
    const struct lane *a = first, *b = second;
    double x = json_number_value(a->value), y = json_number_value(b->value);
    return x != y ? (x > y) - (x < y) : strcmp(a->label, b->label);
}

static int by_ratio(const void *first, const void *second) {
    const struct effect *a = first, *b = second;
    return a->ratio != b->ratio ? (a->ratio < b->ratio) - (a->ratio > b->ratio)
                                : (a->place > b->place) - (a->place < b->place);
}

static void draw_lane(struct page *page, const struct lane *lane, const struct axis *x, int y,
                      bool wins) {
    double at[5];
    for (size_t i = 0; i < COUNT_OF(at); i++)
        at[i] = axis_place(x, report_quantile(lane->rows.items, lane->rows.count, (double)i / 4));
    page_put(page, "<text class='end%s' x='%.0f' y='%d'>%s</text>", wins ? " won" : "", x->from - 8,
             y + 4, page_excerpt(page, lane->label, LABEL_BYTES));
    page_put(page,
             "<g class=c0><path class='line thin' d='M%.1f %dH%.1fM%.1f %dH%.1f'/>"
             "<path class=band d='M%.1f %dH%.1fv12H%.1fz'/><path class=line d='M%.1f %dv12'/></g>",
             at[0], y, at[1], at[3], y, at[4], at[1], y - 6, at[3], at[1], at[2], y - 6);
    draw_dot(page, &lane->rows.items[0], at[0], y, wins);
}

static void draw_effect(struct page *page, const struct effect *effect, struct axis x,
                        const json_t *winners_value) {
    size_t shown = effect->count < MOST_LANES ? effect->count : MOST_LANES;
    qsort(effect->lanes, shown, sizeof *effect->lanes, by_value);
    for (size_t i = 0; i < shown; i++)
        x.from = fmax(x.from, 14 + 9.0 * (double)strnlen(effect->lanes[i].label, LABEL_BYTES));
    const char *param = page_escape(page, effect->param);
    page_put(page, "<div><h4>%s<span>", param);
    if (shown < effect->count)
        page_put(page, "best %zu of %zu values, ", shown, effect->count);
    page_put(page, "%.2f×</span></h4>", effect->ratio);
    int bottom = 6 + LANE * (int)shown;
    chart_open(page, PANEL_WIDTH, bottom + 22, param);
    axis_draw_x(page, &x, x.from > 90 ? 3 : 4, 4, bottom);
    for (size_t i = 0; i < shown; i++)
        draw_lane(page, &effect->lanes[i], &x, 5 + LANE * (int)i + LANE / 2,
                  json_equal(effect->lanes[i].value, winners_value));
    page_put(page, "</svg></div>\n");
}

void effects_draw(struct page *page, const struct ranking *ranking) {
    if (ranking->timed < 2)
        return;
    const struct row *rows = report_by_time(ranking, &page->arena);
    json_t *config = json_object_get(ranking->rows.items[0].result, "config"), *value;
    struct effect *effects = arena_alloc(&page->arena, json_object_size(config), sizeof *effects);
    size_t count = 0;
    const char *param;
    json_object_foreach (config, param, value) {
        effects[count] = effect_of(page, param, rows, ranking->timed);
        effects[count].place = count;
        count++;
    }
    qsort(effects, count, sizeof *effects, by_ratio);

    page_put(page,
             "<h3>Effect of each param</h3><p>For each value, the dot is its best config, and "
             "the box holds the middle half of its configs. The figure is what the worst "
             "value costs when all else is tuned.</p><div class=panels>");
    struct axis x =
        axis_log(rows[0].time_us, rows[ranking->timed - 1].time_us, 46, PANEL_RIGHT, true);
    for (size_t i = 0; i < count; i++) {
        if (effects[i].count > 1)
            draw_effect(page, &effects[i], x, json_object_get(config, effects[i].param));
        for (size_t j = 0; j < effects[i].count; j++)
            free(effects[i].lanes[j].rows.items);
    }
    page_put(page, "</div>\n");
}
