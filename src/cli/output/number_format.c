#include "cli/output/number_format.h"

#include <stagecoach/api.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

short_text format_count(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    short_text formatted = {""};
    char *out = formatted.text;
    for (int at = 0; at < length; at++) {
        if (at && (length - at) % 3 == 0)
            *out++ = ',';
        *out++ = digits[at];
    }
    return formatted;
}

short_text format_amount(int64_t count, const char *noun) {
    short_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.32s %s%s", format_count(count).text, noun,
             count == 1 ? "" : "s");
    return formatted;
}

short_text format_bytes(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes / 1024;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < STC_COUNT(units); unit++)
        amount /= 1024;
    short_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.1f %s", amount, units[unit]);
    return formatted;
}

short_text format_duration(double seconds) {
    long long whole = llround(fmin(seconds, 1e15));
    short_text formatted;
    if (whole < 60)
        snprintf(formatted.text, sizeof formatted.text, "%.*fs", seconds < 9.95, seconds);
    else if (whole < 3600)
        snprintf(formatted.text, sizeof formatted.text, "%lldm%02llds", whole / 60, whole % 60);
    else
        snprintf(formatted.text, sizeof formatted.text, "%lldh%02lldm", whole / 3600,
                 whole / 60 % 60);
    return formatted;
}

short_text format_exact(double number) {
    short_text formatted;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(formatted.text, sizeof formatted.text, "%.*g", digits, number);
        if (strtod(formatted.text, NULL) == number)
            break;
    }
    return formatted;
}
