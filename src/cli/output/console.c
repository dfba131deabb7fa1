#include "cli/output/console.h"

#include "cli/output/escape.h"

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

// It allocates nothing, since it also tells that memory has run out.
void console_print(FILE *out, const char *format, va_list arguments) {
    char text[2 * sizeof(escaped)];
    vsnprintf(text, sizeof text, format, arguments);
    escape_controls(text);
    fputs(text, out);
}

static void say(const char *label, const char *colour, const char *format, va_list arguments) {
    if (console_is_interactive())
        fputs("\r\033[K", stderr);
    if (label && console_has_colour())
        fprintf(stderr, "stagecoach: \033[%sm%s:\033[0m ", colour, label);
    else if (label)
        fprintf(stderr, "stagecoach: %s: ", label);
    console_print(stderr, format, arguments);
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
