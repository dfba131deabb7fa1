#include "cli/options/help/help.h"

#include "cli/options/choices.h"

#include <string.h>

enum { HELP_COLUMN = 24, LINE_COLUMNS = 80 };

const char help_examples[] =
    "  stagecoach train --data book.txt --pp 2 --out runs/book\n"
    "  stagecoach generate --model runs/book/model --prompt 'Once upon'\n"
    "  stagecoach train --model openai-community/gpt2 --data notes.jsonl --dp 2\n";

const char help_exit_status[] =
    "The exit status is 0 when done, 1 after a failure while running, 2 for bad usage\n"
    "or input, and 128 + N after signal N.\n";

const lone_option help_lone_options[LONE_OPTIONS] = {
    {"help", "", "print an overview; after a subcommand, list its options"},
    {"version", "", "print the version"},
    {"manual", "", "print the man page"},
    {"completion", "SHELL", "print a script that completes words in bash or zsh"},
};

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

// An option that reaches into the column of the texts has a line to itself.
static void print_option(FILE *stream, const char *name, const char *placeholder,
                         const char *text) {
    int column = fprintf(stream, "  --%s%s%s", name, placeholder && *placeholder ? " " : "",
                         placeholder ? placeholder : "");
    if (column >= HELP_COLUMN)
        fputc('\n', stream);
    print_wrapped(stream, column < HELP_COLUMN ? column : 0, text);
}

option_text help_describe(const option *each) {
    const char *fallback = each->resolved ? each->resolved : each->initial;
    stc_short_text choices = option_choices(each);
    option_text out;
    snprintf(out.text, sizeof out.text, "%s%s%s%s%s%s", each->help, choices.text[0] ? ": " : "",
             choices_format(choices.text).text, fallback ? " (default: " : "",
             fallback ? fallback : "", fallback ? ")" : "");
    return out;
}

bool help_next_option(option_walk *walk) {
    walk->heading = NULL;
    while ((walk->current = option_at(walk->next++))) {
        if (walk->current->heading)
            walk->heading = walk->current->heading;
        if (walk->current->commands & walk->of->mask)
            return true;
    }
    return false;
}

void help_print_overview(FILE *stream) {
    fputs("Stagecoach trains models that are cut into pipeline stages.\n\n"
          "Usage: stagecoach SUBCOMMAND [OPTION]...\n\n",
          stream);
    for (int index = 0; command_at(index); index++)
        fprintf(stream, "  %-10s %s\n", command_at(index)->name, command_at(index)->summary);
    fputc('\n', stream);
    for (const lone_option *each = help_lone_options; each < help_lone_options + LONE_OPTIONS;
         each++)
        print_option(stream, each->name, each->placeholder, each->help);
    fprintf(stream, "\nExamples:\n%s\n%s", help_examples, help_exit_status);
}

void help_print_command(FILE *stream, const command *chosen) {
    fprintf(stream, "stagecoach %s: %s\n\nUsage: stagecoach %s %s\n", chosen->name, chosen->summary,
            chosen->name, chosen->usage);
    for (option_walk walk = {.of = chosen}; help_next_option(&walk);) {
        if (walk.heading)
            fprintf(stream, "\n%s:\n", walk.heading);
        print_option(stream, walk.current->name, walk.current->placeholder,
                     help_describe(walk.current).text);
    }
    fprintf(stream, "\nExamples:\n%s", chosen->examples);
}
