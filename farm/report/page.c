#include "farm/report/page.h"

#include <math.h>
#include <string.h>

enum { MOST_TICKS = 40 };

void page_put(struct page *page, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_vprintf(page->out, format, args);
    va_end(args);
}

const char *page_excerpt(struct page *page, const char *text, size_t limit) {
    struct buf safe = {0};
    /* The cut falls between characters, never inside one. */
    for (size_t i = 0; *text && (i < limit || (*text & 0xc0) == 0x80); i++, text++) {
        if (strchr("<>&\"'", *text))
            buf_printf(&safe, "&#%d;", *text);
        else if ((unsigned char)*text >= ' ' || *text == '\n' || *text == '\t')
            buf_putc(&safe, *text);
    }
    const char *copy = arena_printf(&page->arena, "%s%s", buf_text(&safe), *text ? "…" : "");
    buf_free(&safe);
    return copy;
}

const char *page_escape(struct page *page, const char *text) {
    return page_excerpt(page, text, SIZE_MAX);
}

const char *page_describe(struct page *page, json_t *values) {
    return page_escape(page, report_describe(values, &page->arena));
}

/* A tick drops trailing zeros; a measurement keeps four digits, so that columns line up. */
static const char *format_time(struct page *page, double time_us, bool tick) {
    const char *unit = time_us >= 1e6 ? "s" : time_us >= 1e3 ? "ms" : "µs";
    double number = time_us / (time_us >= 1e6 ? 1e6 : time_us >= 1e3 ? 1e3 : 1);
    int decimals = number >= 100 ? 1 : number >= 10 ? 2 : 3;
    return tick ? arena_printf(&page->arena, "%g\u00a0%s", number, number ? unit : "")
                : arena_printf(&page->arena, "%.*f\u00a0%s", decimals, number, unit);
}

const char *page_time(struct page *page, double time_us) {
    return isnan(time_us) ? "–" : format_time(page, time_us, false);
}

struct axis axis_log(double least, double most, double from, double to, bool time) {
    double room = fmax(pow(most / least, 0.05), 1.01);
    return (struct axis){least / room, most * room, from, to, true, time};
}

double axis_place(const struct axis *axis, double value) {
    double share = axis->log ? log(value / axis->low) / log(axis->high / axis->low)
                             : (value - axis->low) / (axis->high - axis->low);
    return axis->from + fmin(fmax(share, 0), 1) * (axis->to - axis->from);
}

static size_t even_ticks(const struct axis *axis, int count, double *ticks) {
    double rough = (axis->high - axis->low) / count, unit = pow(10, floor(log10(rough)));
    double step = unit * (rough > 7 * unit     ? 10
                          : rough > 3 * unit   ? 5
                          : rough > 1.2 * unit ? 2
                                               : 1);
    size_t found = 0;
    for (; found < MOST_TICKS; found++) {
        ticks[found] = (ceil(axis->low / step) + (double)found) * step;
        if (!(ticks[found] <= axis->high))
            break;
    }
    return found;
}

/* 1, 2 and 5 in each decade where there is room, and otherwise some of the decades. */
static size_t log_ticks(const struct axis *axis, int count, double *ticks) {
    static const double STEPS[] = {1, 2, 5};
    double first = floor(log10(axis->low)), decades = log10(axis->high / axis->low);
    size_t steps = decades * 3 <= count * 1.5 ? COUNT_OF(STEPS) : 1, found = 0;
    for (int i = 0; i < MOST_TICKS; i++) {
        for (size_t j = 0; j < steps && found < MOST_TICKS; j++) {
            ticks[found] = STEPS[j] * pow(10, first + i * ceil(decades / count));
            found += ticks[found] >= axis->low && ticks[found] <= axis->high;
        }
    }
    return found;
}

static const char *tick_label(struct page *page, const struct axis *axis, double value) {
    if (axis->time)
        return format_time(page, value, true);
    static const char *const SUFFIXES[] = {"", "k", "M", "G", "T"};
    size_t i = 0;
    for (; value >= (i ? 1e3 : 1e4) && i + 1 < COUNT_OF(SUFFIXES); i++)
        value /= 1e3;
    return arena_printf(&page->arena, "%g%s", value, SUFFIXES[i]);
}

static void draw(struct page *page, const struct axis *axis, int count, double first, double last,
                 bool is_x) {
    double ticks[MOST_TICKS];
    bool wide = axis->log && axis->high > 6 * axis->low;
    size_t found = (wide ? log_ticks : even_ticks)(axis, count, ticks);
    for (size_t i = 0; i < found; i++) {
        double at = axis_place(axis, ticks[i]);
        page_put(page, "<path class=grid d='M%.1f %.1f%c%.1f'/>", is_x ? at : first,
                 is_x ? first : at, is_x ? 'V' : 'H', last);
        page_put(page, "<text class=%s x='%.1f' y='%.1f'>%s</text>", is_x ? "mid" : "end",
                 is_x ? at : first - 8, is_x ? last + 16 : at + 4,
                 tick_label(page, axis, ticks[i]));
    }
}

void axis_draw_x(struct page *page, const struct axis *axis, int count, double first, double last) {
    draw(page, axis, count, first, last, true);
}

void axis_draw_y(struct page *page, const struct axis *axis, int count, double first, double last) {
    draw(page, axis, count, first, last, false);
}

void chart_open(struct page *page, int width, int height, const char *label) {
    page_put(page, "<svg viewBox='0 0 %d %d' role=img aria-label='%s'>", width, height, label);
}
