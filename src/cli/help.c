#include "help.h"

#include "words.h"

#include <string.h>

enum { HELP_COLUMN = 24, LINE_COLUMNS = 80 };

void help_print_overview(FILE *stream) {
    fputs("Stagecoach trains models that are cut into pipeline stages.\n\n"
          "Usage: stagecoach SUBCOMMAND [OPTION]...\n\n",
          stream);
    for (int index = 0; command_at(index); index++)
        fprintf(stream, "  %-10s %s\n", command_at(index)->name, command_at(index)->summary);
    fputs("\nExamples:\n"
          "  stagecoach train --data book.txt --pp 2 --out runs/book\n"
          "  stagecoach generate --model runs/book/model --prompt 'Once upon'\n"
          "  stagecoach train --model openai-community/gpt2 --data notes.jsonl --dp 2\n\n"
          "'stagecoach SUBCOMMAND --help' lists its options, and 'stagecoach --version'\n"
          "prints the version. The exit status is 0 when done, 1 after a failure while\n"
          "running, 2 for bad usage or input, and 128 + N after signal N.\n",
          stream);
}

// Prints the words from `column` on, and wraps them to HELP_COLUMN.
static void print_wrapped(FILE *stream, int column, const char *text) {
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (text[0] == '(' && text[length]) // "(default:" stays with its value
            length += 1 + (int)strcspn(text + length + 1, " ");
        if (column + 1 + length > LINE_COLUMNS) {
            fputc('\n', stream);
            column = 0;
        }
        int gap = column < HELP_COLUMN ? HELP_COLUMN - column : 1;
        column += fprintf(stream, "%*s%.*s", gap, "", length, text);
        text += length + (text[length] == ' ');
    }
    fputc('\n', stream);
}

static void print_option(FILE *stream, const option *each) {
    const char *fallback = each->initial ? each->initial : each->resolved;
    char text[512];
    snprintf(text, sizeof text, "%s%s%s%s%s%s", each->help, each->choices ? ": " : "",
             words_as_alternatives(each->choices).text, fallback ? " (default: " : "",
             fallback ? fallback : "", fallback ? ")" : "");
    int column =
        fprintf(stream, "  --%s %s", each->name, each->placeholder ? each->placeholder : "");
    print_wrapped(stream, column, text);
}

void help_print_command(FILE *stream, const command *chosen) {
    fprintf(stream, "stagecoach %s: %s\n\nUsage: stagecoach %s %s\n", chosen->name, chosen->summary,
            chosen->name, chosen->usage);
    const char *heading = NULL; // held back until the group has an option that applies
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (each->heading)
            heading = each->heading;
        if (!(each->commands & chosen->mask))
            continue;
        if (heading)
            fprintf(stream, "\n%s:\n", heading);
        heading = NULL;
        print_option(stream, each);
    }
    fprintf(stream, "\nExamples:\n%s", chosen->examples);
}
