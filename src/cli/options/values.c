#include "cli/options/values.h"

#include "cli/options/choices.h"
#include "cli/options/device.h"
#include "cli/options/other_tools.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static stc_status expected(const option *of, const char *text, const char *form) {
    return stc_fail(STC_INVALID, "--%s needs %s, not '%s'", of->name, form, text);
}

static stc_status out_of_bounds(const option *of, const char *text) {
    bounds b = of->bounds;
    char upper[48] = "";
    if (isfinite(b.most))
        snprintf(upper, sizeof upper, " and %s %.0f", b.open_above ? "below" : "at most", b.most);
    return stc_fail(STC_INVALID, "--%s must be %s %.0f%s, not %s", of->name,
                    b.open_below ? "above" : "at least", b.least, upper, text);
}

static bool is_within(bounds b, double number) {
    return (b.open_below ? number > b.least : number >= b.least) &&
           (b.open_above ? number < b.most : number <= b.most);
}

// Each scanner reads from the start of the text, and gives what follows or NULL.

static const char *scan_integer(const char *text, int64_t *out_integer) {
    char *end = NULL;
    errno = 0;
    *out_integer = strtoll(text, &end, 10);
    return end == text || errno ? NULL : end;
}

static const char *scan_number(const char *text, double *out_number) {
    char *end = NULL;
    *out_number = strtod(text, &end);
    return end == text || !isfinite(*out_number) ? NULL : end;
}

static bool is_end(const char *rest) {
    return rest && !*rest;
}

static stc_status parse_integer(const option *of, const char *text, int64_t *out_integer) {
    if (!is_end(scan_integer(text, out_integer)))
        return expected(of, text, "a whole number");
    return is_within(of->bounds, (double)*out_integer) ? STC_OK : out_of_bounds(of, text);
}

static stc_status parse_count(const option *of, const char *text, step_count *out_count) {
    *out_count = (step_count){0};
    double number = 0;
    const char *unit = scan_number(text, &number);
    if (unit && strcmp(unit + (*unit == ' '), "%") == 0) {
        out_count->percent = number;
        return number >= 0 && number <= 100 ? STC_OK : expected(of, text, "from 0% to 100%");
    }
    if (is_end(unit) && number > 0 && number < 1) // transformers takes that for a share
        return stc_fail(STC_INVALID, "--%s needs a whole number, not '%s'; for a share, write %g%%",
                        of->name, text, 100 * number);
    if (!is_end(scan_integer(text, &out_count->count)))
        return expected(of, text, "a whole number, or a share such as 5%");
    return parse_integer(of, text, &out_count->count);
}

// A product such as 1.1% of 1,000 may come out a hair above its whole number.
step_count value_resolve_count(step_count asked, int64_t steps) {
    double share = (double)steps * asked.percent / 100 * (1 - 4 * DBL_EPSILON);
    return (step_count){.count = asked.percent > 0 ? (int64_t)ceil(share) : asked.count};
}

static stc_status parse_number(const option *of, const char *text, double *out_number) {
    if (!is_end(scan_number(text, out_number)))
        return expected(of, text, "a number such as 0.5 or 1e-3");
    if (fabs(*out_number) > FLT_MAX)
        return expected(of, text, "a number that is finite as a 32-bit float");
    return is_within(of->bounds, *out_number) ? STC_OK : out_of_bounds(of, text);
}

static stc_status parse_numbers(const option *of, const char *text, double *out_numbers) {
    int count = of->kind == OPTION_PAIR ? 2 : 3;
    bool within = true;
    const char *rest = text;
    for (int index = 0; index < count; index++, rest++) {
        rest = scan_number(rest, &out_numbers[index]);
        if (!rest || *rest != (index + 1 < count ? ',' : '\0'))
            return expected(of, text,
                            count == 2 ? "two numbers with a comma between"
                                       : "three numbers with commas between");
        within &= is_within(of->bounds, out_numbers[index]);
    }
    return within ? STC_OK : out_of_bounds(of, text);
}

// As in coreutils, KB counts in thousands, and K and KiB in 1024s. 0 for anything else.
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    bool decimal = strcasecmp(unit + 1, "B") == 0;
    bool binary = !unit[1] || strcasecmp(unit + 1, "iB") == 0;
    if (!prefix || !(decimal || binary))
        return 0;
    return pow(decimal ? 1000 : 1024, (double)(prefix - prefixes + 1));
}

static stc_status parse_bytes(const option *of, const char *text, int64_t *out_bytes) {
    double number = 0;
    const char *unit = scan_number(text, &number);
    double bytes = unit ? number * unit_bytes(unit + (*unit == ' ')) : 0;
    if (bytes < 1 || bytes > 1e18)
        return expected(of, text, "a size such as 6GiB or 500MB");
    *out_bytes = (int64_t)bytes;
    return STC_OK;
}

// 0 unless the text is a number with a unit of time.
static double seconds_in(const char *text) {
    static const char units[] = "smhd";
    static const double unit_seconds[] = {1, 60, 3600, 86400};
    double number = 0;
    const char *rest = scan_number(text, &number);
    const char *unit = rest && *rest && !rest[1] ? strchr(units, *rest) : NULL;
    return unit && number > 0 && number <= FLT_MAX ? number * unit_seconds[unit - units] : 0;
}

static bool means_never(const char *text) {
    return strcmp(text, "never") == 0 || strcmp(text, "none") == 0;
}

static stc_status parse_interval(const option *of, const char *text, stc_interval *out_interval) {
    *out_interval =
        (stc_interval){.seconds = seconds_in(text), .epoch = strcmp(text, "epoch") == 0};
    int64_t steps = 0;
    if (is_end(scan_integer(text, &steps)) && steps > 0)
        out_interval->steps = steps;
    else if (out_interval->seconds == 0 && !out_interval->epoch && !means_never(text))
        return expected(of, text,
                        "a count of steps, a time such as 90s, 30m or 2h, epoch, or never");
    return STC_OK;
}

// A bare number counts seconds, as in --timeout.
static stc_status parse_duration(const option *of, const char *text, double *out_seconds) {
    if (!is_end(scan_number(text, out_seconds)))
        *out_seconds = seconds_in(text);
    if (*out_seconds > 0 || means_never(text))
        return STC_OK;
    return expected(of, text, "a time such as 90s, 30m or 3.5h, or none");
}

static stc_status parse_steps(const option *of, const char *text, step_range *out_range) {
    const char *rest = scan_integer(text, &out_range->first);
    out_range->last = out_range->first;
    if (rest && *rest == ':')
        rest = scan_integer(rest + 1, &out_range->last);
    if (!is_end(rest) || out_range->first < 1 || out_range->last < out_range->first)
        return expected(of, text, "a first and a last step, counted from 1, as 2:4");
    return STC_OK;
}

const char *const value_balance_kinds[3] = {[STC_BALANCE_COST] = "cost",
                                            [STC_BALANCE_PROFILE] = "profile",
                                            [STC_BALANCE_MEMORY] = "memory"};

static stc_status parse_balance(const option *of, const char *text, stage_sizes *out_sizes) {
    free(out_sizes->layers);
    *out_sizes = (stage_sizes){0};
    for (int kind = 0; kind < STC_COUNT(value_balance_kinds); kind++) {
        if (strcmp(text, value_balance_kinds[kind]) == 0) {
            out_sizes->kind = (stc_balance_kind)kind;
            return STC_OK;
        }
    }
    out_sizes->layers = calloc(strlen(text) + 1, sizeof(int));
    if (!out_sizes->layers)
        return stc_out_of_memory();
    for (const char *rest = text;; rest++) {
        int64_t layers = 0;
        rest = scan_integer(rest, &layers);
        if (!rest || (*rest && *rest != ',') || layers < 1 || layers > INT32_MAX)
            return expected(
                of, text, "cost, profile, memory, or at least 1 layer for each stage, as 5,4,4,5");
        out_sizes->layers[out_sizes->count++] = (int)layers;
        if (!*rest)
            return STC_OK;
    }
}

static stc_status check_choice(const option *of, const char *text) {
    stc_short_text list = option_choices(of);
    if (choices_include(list.text, text))
        return STC_OK;
    stc_short_text choices = choices_format(list.text);
    suggestion best = {.typed = text};
    suggestion_consider(&best, list.text);
    if (!best.word.text[0])
        return expected(of, text, choices.text);
    return stc_fail(STC_INVALID, "--%s needs %s, not '%s'; did you mean %s?", of->name,
                    choices.text, text, best.word.text);
}

static stc_status check_choices(const option *of, const char *text) {
    for (const char *rest = text;; rest++) {
        stc_short_text word;
        int length = (int)strcspn(rest, ",");
        snprintf(word.text, sizeof word.text, "%.*s", length, rest);
        STC_TRY(check_choice(of, word.text));
        rest += length;
        if (!*rest)
            return STC_OK;
    }
}

static stc_status add_path(const char *text, path_list *list) {
    const char **items = realloc(list->items, ((size_t)list->count + 1) * sizeof *items);
    if (!items)
        return stc_out_of_memory();
    items[list->count++] = text;
    list->items = items;
    return STC_OK;
}

stc_status value_parse(const option *of, const char *text, settings *s) {
    void *field = (char *)s + of->offset;
    if (!*text && of->kind != OPTION_TEXT && of->kind != OPTION_FLAG)
        return stc_fail(STC_INVALID, "--%s needs a value, but was given an empty one", of->name);
    const char *answer = other_tools_value(of->name, text);
    if (answer)
        return stc_fail(STC_INVALID, "--%s has another tool's value, '%s'; %s", of->name, text,
                        answer);
    switch (of->kind) {
    case OPTION_FLAG:
        *(bool *)field = true;
        break;
    case OPTION_TEXT:
    case OPTION_NAME:
    case OPTION_CHOICE:
        *(const char **)field = text;
        return of->kind == OPTION_CHOICE ? check_choice(of, text) : STC_OK;
    case OPTION_CHOICES:
        *(const char **)field = text;
        return check_choices(of, text);
    case OPTION_PATHS:
    case OPTION_GLOBS:
        return add_path(text, field);
    case OPTION_INTEGER:
        return parse_integer(of, text, field);
    case OPTION_COUNT:
        return parse_count(of, text, field);
    case OPTION_NUMBER:
        return parse_number(of, text, field);
    case OPTION_PAIR:
    case OPTION_TRIPLE:
        return parse_numbers(of, text, field);
    case OPTION_BYTES:
        return parse_bytes(of, text, field);
    case OPTION_INTERVAL:
        return parse_interval(of, text, field);
    case OPTION_DURATION:
        return parse_duration(of, text, field);
    case OPTION_STEPS:
        return parse_steps(of, text, field);
    case OPTION_BALANCE:
        return parse_balance(of, text, field);
    case OPTION_DEVICE:
        return device_parse(text, field);
    }
    return STC_OK;
}

stc_status value_parse_copy(const option *of, const char *text, settings *s) {
    json_t *kept = json_string_nocheck(text);
    if (!s->texts)
        s->texts = json_array();
    json_array_append_new(s->texts, kept);
    return value_parse(of, json_string_value(kept), s);
}

void value_set_flag(const option *of, bool is_on, settings *s) {
    *(bool *)((char *)s + of->offset) = is_on;
}

void value_release(const option *of, settings *s) {
    void *field = (char *)s + of->offset;
    if (of->kind == OPTION_PATHS || of->kind == OPTION_GLOBS)
        free(((path_list *)field)->items);
    if (of->kind == OPTION_BALANCE)
        free(((stage_sizes *)field)->layers);
}
