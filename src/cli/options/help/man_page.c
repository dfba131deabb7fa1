#include "cli/options/help/man_page.h"

#include "cli/options/help/help.h"

#include <string.h>

typedef struct definition {
    const char *term, *meaning;
} definition;

static const definition environment[] = {
    {"HF_HOME, HF_HUB_CACHE", "where downloaded models are kept, as for the Python clients"},
    {"HF_HUB_OFFLINE", "with 1, models come from that cache alone"},
    {"HF_ENDPOINT, HF_TOKEN", "the hub to ask, and the token to show it"},
    {"CUDA_VISIBLE_DEVICES", "the GPUs that may be used"},
    {"TMPDIR", "where the tokens of large data are kept during a run"},
    {"XDG_CACHE_HOME", "where they are kept between runs, in stagecoach/tokens; ~/.cache"},
    {"NO_COLOR", "turns colour off"},
};

static const definition signals[] = {
    {"SIGINT, SIGTERM, SIGHUP",
     "train finishes its step, saves it and stops; a second SIGINT stops it at once"},
    {"SIGUSR1", "train finishes its step, saves it and goes on"},
};

static const definition run_folder[] = {
    {"metrics.jsonl", "a line for each step"},
    {"summary.json", "every option as it was resolved, the layout, losses, speed and memory"},
    {"model/", "a Hugging Face folder"},
    {"checkpoints/step-N/", "all that --resume needs"},
    {"report.html", "the loss curve, one step's timeline, and memory"},
};

// Dashes and quotes must stay ASCII, so that what is copied from the page can be run.
static void print_part(FILE *stream, const char *text, size_t length) {
    for (size_t at = 0; at < length; at++) {
        if (text[at] == '.' && (at == 0 || text[at - 1] == '\n'))
            fputs("\\&.", stream);
        else if (text[at] == '-')
            fputs("\\-", stream);
        else if (text[at] == '\'')
            fputs("\\(aq", stream);
        else if (text[at] == '\\')
            fputs("\\e", stream);
        else
            fputc(text[at], stream);
    }
}

static void print_between(FILE *stream, const char *before, const char *text, const char *after) {
    fputs(before, stream);
    print_part(stream, text, strlen(text));
    fputs(after, stream);
}

static void print_option(FILE *stream, const char *name, const char *placeholder,
                         const char *text) {
    print_between(stream, ".TP\n\\fB\\-\\-", name, "\\fR");
    if (placeholder && *placeholder)
        print_between(stream, " \\fI", placeholder, "\\fR");
    print_between(stream, "\n", text, "\n");
}

static void print_definitions(FILE *stream, const definition *all, int count) {
    for (int index = 0; index < count; index++) {
        print_between(stream, ".TP\n\\fB", all[index].term, "\\fR\n");
        print_between(stream, "", all[index].meaning, "\n");
    }
}

// The first subcommand that has an option describes it.
static const command *first_with(const option *each) {
    int index = 0;
    while (!(command_at(index)->mask & each->commands))
        index++;
    return command_at(index);
}

static void print_options(FILE *stream, const command *chosen) {
    for (option_walk walk = {.of = chosen}; help_next_option(&walk);)
        if (first_with(walk.current) == chosen)
            print_option(stream, walk.current->name, walk.current->placeholder,
                         help_describe(walk.current).text);

    for (int index = 0; command_at(index) != chosen; index++) {
        int count = 0;
        for (option_walk walk = {.of = chosen}; help_next_option(&walk);) {
            if (first_with(walk.current) != command_at(index))
                continue;
            if (!count)
                fprintf(stream, ".PP\nAs under \\fB%s\\fR:\n", command_at(index)->name);
            print_between(stream, count++ ? ",\n\\fB\\-\\-" : "\\fB\\-\\-", walk.current->name,
                          "\\fR");
        }
        if (count)
            fputs(".\n", stream);
    }
}

static void print_command(FILE *stream, const command *chosen) {
    const char *usage = chosen->usage;
    size_t synopsis = strcspn(usage, "\n"); // any remarks follow it after an empty line
    fprintf(stream, ".SS stagecoach %s\n\\fBstagecoach %s\\fR ", chosen->name, chosen->name);
    print_part(stream, usage, synopsis);
    print_between(stream, "\n.RS\n", chosen->summary, "\n.RE\n");
    if (usage[synopsis])
        print_between(stream, ".PP\n", usage + synopsis + strspn(usage + synopsis, "\n"), "\n");
    print_options(stream, chosen);
    print_between(stream, ".PP\nExamples:\n.EX\n", chosen->examples, ".EE\n");
}

void man_page_print(FILE *stream) {
    fprintf(stream, ".TH STAGECOACH 1 \"\" \"Stagecoach %s\" \"User Commands\"\n", stc_version());
    fputs(".nr HY 0\n.nh\n.ad l\n"
          ".SH NAME\n"
          "stagecoach \\- train models that are cut into pipeline stages\n"
          ".SH SYNOPSIS\n"
          "\\fBstagecoach\\fR \\fISUBCOMMAND\\fR [\\fIOPTION\\fR]...\n"
          ".SH DESCRIPTION\n"
          "Stagecoach cuts a model into stages across CPU cores, GPUs or machines, streams\n"
          "micro-batches through them, and shards each stage among its replicas.\n"
          "It can also split each layer among tensor- and context-parallel ranks.\n"
          "Results go to standard output, and progress and warnings to standard error.\n"
          "An option's value follows it as the next word, or after an equals sign.\n"
          ".SH OPTIONS\n",
          stream);
    for (const lone_option *each = help_lone_options; each < help_lone_options + LONE_OPTIONS;
         each++)
        print_option(stream, each->name, each->placeholder, each->help);
    fputs(".SH SUBCOMMANDS\n", stream);
    for (int index = 0; command_at(index); index++)
        print_command(stream, command_at(index));
    print_between(stream, ".SH EXIT STATUS\n", help_exit_status, ".SH SIGNALS\n");
    print_definitions(stream, signals, STC_COUNT(signals));
    fputs(".SH ENVIRONMENT\n", stream);
    print_definitions(stream, environment, STC_COUNT(environment));
    fputs(".SH FILES\nA run's folder holds:\n", stream);
    print_definitions(stream, run_folder, STC_COUNT(run_folder));
    print_between(stream, ".SH EXAMPLES\n.EX\n", help_examples, ".EE\n");
    fputs(".SH SEE ALSO\n"
          "\\fBmpirun\\fR(1), \\fBsrun\\fR(1), and the manual in \\fIshare/doc/stagecoach\\fR.\n",
          stream);
}
