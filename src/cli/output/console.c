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

// These allocate nothing, since they also tell that memory has run out.
typedef struct message {
    char text[2 * sizeof(escaped)];
} message;

static void format_message(message *out, const char *format, va_list arguments) {
    vsnprintf(out->text, sizeof out->text, format, arguments);
    escape_controls(out->text);
}

void console_print(FILE *out, const char *format, va_list arguments) {
    message words;
    format_message(&words, format, arguments);
    fputs(words.text, out);
}

// In one write, so that the answer to a signal does not land in the middle of the line.
static void say(const char *label, const char *colour, const char *format, va_list arguments) {
    char start[64] = "";
    if (label && console_has_colour())
        snprintf(start, sizeof start, "stagecoach: \033[%sm%s:\033[0m ", colour, label);
    else if (label)
        snprintf(start, sizeof start, "stagecoach: %s: ", label);
    message words;
    format_message(&words, format, arguments);
    fprintf(stderr, "%s%s%s\n", console_is_interactive() ? "\r\033[K" : "", start, words.text);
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
