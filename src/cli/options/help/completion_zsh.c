// The script for zsh is a call of _arguments for each subcommand.
#include "cli/options/help/completion.h"
#include "cli/options/help/help.h"

#include <string.h>

// Within single quotes, and within the brackets or colons of a specification.
static void print_escaped(FILE *stream, const char *text) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stream);
        else
            fprintf(stream, "%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
    }
}

// Prints ":message:action", and ends the specification.
static void print_offer(FILE *stream, const char *message, offer given) {
    fputc(':', stream);
    print_escaped(stream, message);
    if (given.list)
        fprintf(stream, ":_sequence compadd - %s", given.words);
    else if (given.files && given.words[0])
        fprintf(stream, ":_alternative \"names\\:name\\:(%s)\" files\\:file\\:_files", given.words);
    else if (given.words[0])
        fprintf(stream, ":(%s)", given.words);
    else
        fputs(given.files ? ":_files" : given.folders ? ":_files -/" : ": ", stream);
    fputc('\'', stream);
}

static void print_option(FILE *stream, const option *each) {
    offer given = offer_for_option(each);
    bool repeats = given.several || each->kind == OPTION_GLOBS;
    bool flag = each->kind == OPTION_FLAG;
    fprintf(stream, " \\\n            '%s--%s%s[", repeats ? "*" : "", each->name, flag ? "" : "=");
    print_escaped(stream, each->help);
    fputs(flag ? "]'" : "]", stream);
    if (!flag)
        print_offer(stream, each->placeholder, given);
}

static void print_command(FILE *stream, const command *chosen) {
    fprintf(stream, "    %s)\n        _arguments -S", chosen->name);
    if (chosen == &launch_command)
        fputs(" '-n+[how many processes to start]:N: ' '--help[print this text]' \\\n"
              "            '(-)1:program:_command_names -e' '*:argument:_files'",
              stream);
    for (int place = 0; place < offer_count_operands(chosen); place++) {
        fputs(" \\\n            '", stream);
        print_offer(stream, "operand", offer_for_operand(chosen, place));
    }
    bool several = false;
    for (option_walk walk = {.of = chosen}; help_next_option(&walk);) {
        print_option(stream, walk.current);
        several |= offer_for_option(walk.current).several;
    }
    if (several)
        fputs(" \\\n            '*:PATH:_files'", stream);
    fputs("\n        ;;\n", stream);
}

static void print_first_words(FILE *stream) {
    fputs("    local -a first=(\n", stream);
    for (int index = 0; command_at(index); index++) {
        fprintf(stream, "        '%s:", command_at(index)->name);
        print_escaped(stream, command_at(index)->summary);
        fputs("'\n", stream);
    }
    for (int index = 0; index < LONE_OPTIONS; index++) {
        fprintf(stream, "        '--%s:", help_lone_options[index].name);
        print_escaped(stream, help_lone_options[index].help);
        fputs("'\n", stream);
    }
    fputs("    )\n", stream);
}

void completion_print_zsh(FILE *stream) {
    fputs("#compdef stagecoach\n"
          "# Completion for zsh, as 'stagecoach --completion zsh' prints it.\n\n"
          "_stagecoach() {\n",
          stream);
    print_first_words(stream);
    fputs("    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
          "        _describe subcommand first\n"
          "        return\n"
          "    fi\n"
          "    shift words\n"
          "    ((CURRENT--))\n"
          "    case $words[1] in\n"
          "    --completion) compadd " COMPLETED_SHELLS " ;;\n",
          stream);
    for (int index = 0; command_at(index); index++)
        print_command(stream, command_at(index));
    fputs("    esac\n}\n\n"
          "# The file is either loaded from the fpath at the first completion, or sourced.\n"
          "if [[ $funcstack[1] == _stagecoach && $zsh_eval_context[-1] == loadautofunc ]]; then\n"
          "    _stagecoach \"$@\"\n"
          "else\n"
          "    compdef _stagecoach stagecoach\n"
          "fi\n",
          stream);
}
