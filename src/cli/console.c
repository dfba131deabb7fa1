#include "console.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool muted;

void console_mute(void) {
    muted = true;
}

bool console_is_interactive(void) {
    const char *terminal = getenv("TERM");
    return !muted && isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool console_has_colour(void) {
    const char *no_colour = getenv("NO_COLOR");
    return console_is_interactive() && !(no_colour && *no_colour);
}

static void say(const char *label, const char *colour, const char *format, va_list arguments) {
    if (console_is_interactive())
        fputs("\r\033[K", stderr);
    if (label && console_has_colour())
        fprintf(stderr, "stagecoach: \033[%sm%s:\033[0m ", colour, label);
    else if (label)
        fprintf(stderr, "stagecoach: %s: ", label);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void console_note(const char *format, ...) {
    if (muted)
        return;
    va_list arguments;
    va_start(arguments, format);
    say(NULL, NULL, format, arguments);
    va_end(arguments);
}

void console_warn(const char *format, ...) {
    if (muted)
        return;
    va_list arguments;
    va_start(arguments, format);
    say("warning", "1;33", format, arguments);
    va_end(arguments);
}

void console_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say("error", "1;31", format, arguments);
    va_end(arguments);
}

void console_pass_on(void *context, const char *warning) {
    (void)context;
    console_warn("%s", warning);
}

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
