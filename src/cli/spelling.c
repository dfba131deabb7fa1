#include "spelling.h"

#include <stagecoach/api.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

phrase spell_count(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    phrase spelled = {""};
    char *out = spelled.text;
    for (int at = 0; at < length; at++) {
        if (at && (length - at) % 3 == 0)
            *out++ = ',';
        *out++ = digits[at];
    }
    return spelled;
}

phrase spell_amount(int64_t count, const char *noun) {
    phrase spelled;
    snprintf(spelled.text, sizeof spelled.text, "%.32s %s%s", spell_count(count).text, noun,
             count == 1 ? "" : "s");
    return spelled;
}

phrase spell_bytes(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes / 1024;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < STC_COUNT(units); unit++)
        amount /= 1024;
    phrase spelled;
    snprintf(spelled.text, sizeof spelled.text, "%.1f %s", amount, units[unit]);
    return spelled;
}

phrase spell_duration(double seconds) {
    long long whole = llround(fmin(seconds, 1e15));
    phrase spelled;
    if (whole < 60)
        snprintf(spelled.text, sizeof spelled.text, "%.*fs", seconds < 9.95, seconds);
    else if (whole < 3600)
        snprintf(spelled.text, sizeof spelled.text, "%lldm%02llds", whole / 60, whole % 60);
    else
        snprintf(spelled.text, sizeof spelled.text, "%lldh%02lldm", whole / 3600, whole / 60 % 60);
    return spelled;
}

phrase spell_exactly(double number) {
    phrase spelled;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(spelled.text, sizeof spelled.text, "%.*g", digits, number);
        if (strtod(spelled.text, NULL) == number)
            break;
    }
    return spelled;
}
