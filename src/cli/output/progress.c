#include "cli/output/progress.h"

#include "cli/output/console.h"
#include "cli/output/escape.h"

#include <stagecoach/format.h>
#include <stagecoach/machine.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { WIDEST_BAR = 40, NARROWEST_BAR = 8 };

static const double seconds_between_bars = 0.1;
static const double seconds_between_lines = 5;
static const double seconds_before_a_meter = 1;
static const double seconds_before_a_part = 0.5;

progress progress_start(const char *unit, const char *token, int64_t done, int64_t total) {
    double now = stc_clock_seconds();
    return (progress){.unit = unit,
                      .token = token,
                      .total = total,
                      .done = done,
                      .done_before = done,
                      .started = now,
                      .counted = now,
                      .shown = now,
                      .interactive = console_is_interactive()};
}

static int terminal_columns(void) {
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

static bool terminal_has_utf8(void) {
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (int index = 0; index < STC_COUNT(variables); index++) {
        const char *locale = getenv(variables[index]);
        if (locale && *locale)
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

// A line that wrapped could not be drawn over, so on a narrow terminal the bar goes first, and
// then the end of the figures.
static void draw_bar(double fraction, const char *count, const char *figures) {
    int columns_left = terminal_columns() - 1 - (int)strlen(count) - 2;
    int width = columns_left - (int)strlen(figures) - 2;
    width = width > WIDEST_BAR ? WIDEST_BAR : width < NARROWEST_BAR ? 0 : width;
    int filled = (int)(width * fraction);
    bool utf8 = terminal_has_utf8();
    bool colour = console_has_colour() && width;

    char bar[WIDEST_BAR * 3 + 32] = "";
    char *end = stpcpy(bar, colour ? "\033[36m" : "");
    for (int cell = 0; cell < filled; cell++)
        end = stpcpy(end, utf8 ? "━" : "#");
    end = stpcpy(end, colour ? "\033[0;2m" : "");
    for (int cell = filled; cell < width; cell++)
        end = stpcpy(end, utf8 ? "─" : "-");
    stpcpy(stpcpy(end, colour ? "\033[0m" : ""), width ? "  " : "");
    fprintf(stderr, "\r%s  %s%.*s\033[K", count, bar, columns_left > 0 ? columns_left : 0, figures);
}

stc_short_text progress_format_metrics(const char *prefix, const stc_metrics *metrics) {
    stc_short_text words = {""};
    for (int index = 0; index < metrics->count; index++) {
        size_t used = strlen(words.text), room = sizeof words.text - used;
        const stc_metric *metric = &metrics->items[index];
        if ((size_t)snprintf(words.text + used, room, "  %s%s %.4f", prefix, metric->name,
                             metric->value) >= room)
            words.text[used] = '\0';
    }
    return words;
}

stc_short_text progress_format_rate(double per_second) {
    if (per_second >= 10)
        return stc_format_count((int64_t)per_second);
    stc_short_text words;
    snprintf(words.text, sizeof words.text, "%.2f", per_second);
    return words;
}

static bool was_just_shown(const progress *p, double now) {
    return now - p->shown < (p->interactive ? seconds_between_bars : seconds_between_lines);
}

// Gives whether that is to be shown.
static bool count_one(progress *p) {
    p->done++;
    p->counted = stc_clock_seconds();
    if (p->done > p->done_before + 1 && p->done != p->total && was_just_shown(p, p->counted))
        return false;
    p->shown = p->counted;
    return true;
}

// Puts the count before the figures, and the time after them. `part` is that of the next unit
// which is done, and `detail` tells of it.
static void show(const progress *p, double part, const char *detail) {
    bool last = p->done == p->total;
    double elapsed = p->shown - p->started, done = (double)p->done + part;
    double since_start = done - (double)p->done_before;
    int digits = snprintf(NULL, 0, "%" PRId64, p->total);
    char count[80], time[48] = "", rest[448];
    snprintf(count, sizeof count, "%s %*" PRId64 "/%" PRId64, p->unit, digits, p->done, p->total);
    if (since_start > 0) {
        double left = elapsed / since_start * ((double)p->total - done);
        snprintf(time, sizeof time, "%5.32s %s", stc_format_duration(last ? elapsed : left).text,
                 last ? "in all" : "left");
    }
    snprintf(rest, sizeof rest, "%.64s%s%s", detail, p->figures, time);
    if (p->interactive && !last)
        draw_bar(done / (double)p->total, count, rest);
    else
        console_note("%s  %s", count, rest);
}

void progress_advance(progress *p, double loss, const stc_metrics *metrics, int64_t tokens) {
    p->tokens += tokens;
    if (!count_one(p))
        return;
    double elapsed = p->shown - p->started;
    char utilization[32] = "";
    if (p->ideal_seconds > 0)
        snprintf(utilization, sizeof utilization, "MFU %.3g%%  ", 100 * p->ideal_seconds / elapsed);
    snprintf(p->figures, sizeof p->figures, "loss %.4f%s  %6.32s %.16ss/s  %s", loss,
             progress_format_metrics("", metrics).text,
             progress_format_rate((double)p->tokens / elapsed).text, p->token, utilization);
    show(p, 0, "");
}

void progress_count(progress *p) {
    if (count_one(p))
        show(p, 0, "");
}

void progress_show_part(progress *p, const stc_progress *at) {
    double now = stc_clock_seconds(), part = at->done / fmax((double)at->micro_batches, 1);
    if (now - p->counted < seconds_before_a_part || was_just_shown(p, now))
        return;
    p->shown = now;
    char detail[80];
    snprintf(detail, sizeof detail, "micro-batch %*" PRId64 "/%" PRId64 "  ",
             snprintf(NULL, 0, "%" PRId64, at->micro_batches), (int64_t)at->done,
             at->micro_batches);
    show(p, part, detail);
}

void progress_clear(const progress *p) {
    if (p->interactive)
        fputs("\r\033[K", stderr);
}

void meter_show(meter *m, const char *label, int64_t bytes, int64_t total) {
    double now = stc_clock_seconds();
    if (m->started == 0 || bytes < m->first_bytes)
        *m = (meter){.started = now, .shown = now, .first_bytes = bytes, .visible = m->visible};
    bool interactive = console_is_interactive();
    double pause = interactive ? seconds_between_bars : seconds_between_lines;
    if (now - m->shown < (m->visible ? pause : seconds_before_a_meter))
        return;
    m->shown = now;
    m->visible = true;

    double rate = (double)(bytes - m->first_bytes) / (now - m->started);
    char figures[160];
    int length = snprintf(figures, sizeof figures, "%.20s", stc_format_bytes(bytes).text);
    if (total >= bytes && rate > 0)
        snprintf(figures + length, sizeof figures - (size_t)length,
                 " of %.20s  %.20s/s  %.20s left", stc_format_bytes(total).text,
                 stc_format_bytes((int64_t)rate).text,
                 stc_format_duration((double)(total - bytes) / rate).text);
    stc_short_text name;
    snprintf(name.text, sizeof name.text, "%s", label);
    escape_controls(name.text);
    if (interactive)
        draw_bar(total > bytes ? (double)bytes / (double)total : total > 0, name.text, figures);
    else
        console_note("%s  %s", label, figures);
}

void meter_finish(meter *m) {
    if (m->visible && console_is_interactive())
        fputs("\r\033[K", stderr);
    *m = (meter){0};
}
