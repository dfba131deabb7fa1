// Every subcommand and option, as data. Parsing, --help and summary.json all come from it.
#ifndef STC_CLI_OPTIONS_OPTIONS_H
#define STC_CLI_OPTIONS_OPTIONS_H

#include <stagecoach/stagecoach.h>

#include <jansson.h>

typedef struct path_list {
    const char **items;
    int count;
} path_list;

// Both ends are included.
typedef struct step_range {
    int64_t first, last;
} step_range;

// A share of the run's steps is a count once the run's length is known.
typedef struct step_count {
    int64_t count;
    double percent; // 0 for a count
} step_count;

// The kind counts only if there are no stages.
typedef struct stage_sizes {
    stc_balance_kind kind;
    int *layers;
    int count;
} stage_sizes;

enum { MOST_OPTIONS = 160, MOST_GPUS = 64 };

// STC_CUDA with no GPUs listed stands for all of them.
typedef struct device_choice {
    stc_device_kind kind;
    int gpus[MOST_GPUS];
    int count;
    bool listed; // by the user
} device_choice;

// The options' values. An option with no fixed default is zero until the subcommand resolves it.
typedef struct settings {
    const char *operand; // the word that follows no option, where a subcommand takes one
    const char *verb;    // and the one before it, as in 'timeline check FILE'

    const char *config;

    const char *model, *task, *labels, *tokenizer, *chat_template;
    const char *chat_date;
    double dropout;
    double dpo_beta;
    const char *reference;
    path_list add_tokens, freeze;

    int64_t lora_rank;
    double lora_alpha, lora_dropout;
    path_list lora_targets;
    const char *quantize, *base_model;

    path_list data, val_data;
    const char *columns, *data_weights;
    double val_split;
    int64_t seq_len, source_len, batch_size;
    const char *overlong;
    const char *token_cache;
    int64_t token_cache_limit;
    bool pack, no_shuffle, shows_held_out;
    bool only_scores; // the subcommand does, so of a folder with splits --data is the held-out one

    int64_t steps, seed;
    double epochs;
    const char *optimizer, *lr_schedule, *muon_scaling;
    double lr, min_lr, weight_decay, clip, betas[2], eps, momentum, muon_lr_factor;
    step_count warmup_steps;

    const char *prompt, *prompts, *system;
    bool chat;
    int64_t max_new_tokens, top_k;
    double temperature, top_p;

    int64_t pp, dp, tp, cp, shard_size, threads, micro_batch_size, memory_limit;
    const char *schedule, *shard, *recompute, *offload, *precision, *reduce_dtype;
    device_choice device;
    stage_sizes balance;
    double timeout;
    bool exact, detect_anomaly;

    int64_t chunks;
    stc_scheduler scheduler; // what `schedule` and `chunks` come to
    stc_schedule *schedule_file;

    int64_t micro_batches;
    double costs[3], transfer_cost, unit_seconds;
    const char *csv, *svg;

    const char *gpu;
    int64_t gpus, nodes, gpu_memory, link, network;

    const char *out, *trace, *export_dtype;
    int64_t max_shard_size, show, step;
    step_range trace_steps;
    stc_interval eval_every; // zero is never, here and in `save_every`
    bool run, merge, overwrite, json, help;

    int64_t early_stopping_patience;
    double early_stopping_threshold;
    const char *export_step;

    bool resume, no_tensorboard;
    path_list allow_change;
    stc_interval save_every;
    int64_t keep;
    double time_limit; // 0 for none
    double began;      // when the command did, on stc_clock_seconds

    // By place in the table. An option that the saved run was given counts as given here too.
    bool given[MOST_OPTIONS];
    bool resumed[MOST_OPTIONS]; // its value is the saved run's
    json_t *texts;              // what the values from there or from --config point into
    json_t *config_places;      // the line, key and words of each option that --config has set
    json_t *mistakes;           // that parsing found, to be told before the one that it returned
} settings;

// Where the option that sets a field came from. A typed one is on this very command line, or in
// its --config.
#define GIVEN(s, field) option_was_given((s), offsetof(settings, field))
#define RESUMED(s, field) option_was_resumed((s), offsetof(settings, field))
#define TYPED(s, field) (GIVEN(s, field) && !RESUMED(s, field))
bool option_was_given(const settings *s, size_t offset);
bool option_was_resumed(const settings *s, size_t offset);

// The ranks that share each micro-batch of a stage, as far as --tp and --cp are known.
int64_t settings_tp_times_cp(const settings *s);

// Whether a run has held-out data, by --val-data or --val-split.
bool settings_hold_out(const settings *s);

// By --export-step, whose default is the best step where a run may stop early.
bool settings_export_best(const settings *s);

// False under --save-every never, unless the best step must be saved to be exported.
bool settings_save_steps(const settings *s);

// Each kind has one type of field.
typedef enum option_kind {
    OPTION_FLAG,     // bool
    OPTION_TEXT,     // const char *
    OPTION_NAME,     // const char *, not empty
    OPTION_CHOICE,   // const char *
    OPTION_CHOICES,  // const char *, with commas between
    OPTION_PATHS,    // path_list
    OPTION_GLOBS,    // path_list
    OPTION_INTEGER,  // int64_t
    OPTION_COUNT,    // step_count
    OPTION_NUMBER,   // double
    OPTION_PAIR,     // double[2]
    OPTION_TRIPLE,   // double[3]
    OPTION_BYTES,    // int64_t
    OPTION_INTERVAL, // stc_interval
    OPTION_DURATION, // double, in seconds
    OPTION_STEPS,    // step_range
    OPTION_BALANCE,  // stage_sizes
    OPTION_DEVICE,   // device_choice
} option_kind;

// What --resume does with an option of train.
typedef enum resume_rule {
    RESUME_FIXED,       // it keeps its resolved value, and another needs --allow-change
    RESUME_AS_RESOLVED, // it keeps its resolved value, unless another is given
    RESUME_AS_GIVEN,    // likewise, but a default is resolved anew
    RESUME_FORGETS,     // it belongs to one start
} resume_rule;

// Whether an option's value may be a path, which a resumed run must then find again. The model and
// the tokenizer are in the saved step, so what they were called is only a label.
typedef enum path_use { PATH_NONE, PATH_READ, PATH_WRITTEN } path_use;

typedef struct bounds {
    double least, most;
    bool open_below, open_above; // that end itself is out
} bounds;

enum {
    FOR_TRAIN = 1,
    FOR_EVAL = 2,
    FOR_GENERATE = 4,
    FOR_DEVICES = 8,
    FOR_TOKENIZE = 16,
    FOR_DOWNLOAD = 32,
    FOR_EXPORT = 64,
    FOR_PLAN = 1 << 10,
    FOR_SCHEDULE = 1 << 11,
    FOR_TIMELINE = 1 << 12,
    FOR_MODELS = FOR_TRAIN | FOR_EVAL | FOR_GENERATE, // those that compute
};

// Lists of words are one string, with spaces between. Two options may have one name or one field,
// if they are for different subcommands.
typedef struct option {
    const char *name; // without its dashes
    size_t offset;    // in `settings`
    option_kind kind;
    int commands;
    const char *placeholder;
    const char *help;
    const char *heading;  // starts a group in --help
    const char *initial;  // the default, as a user would type it
    const char *resolved; // the default in words, where it depends on other things
    bounds bounds;
    const char *choices;  // with none, those of an OPTION_CHOICE are its `known_word_at`
    const char *task;     // the only one that it means anything to; any
    const char *excludes; // options that it displaces from --config, and that displace it

    // Words that it takes beside other things: a list, or a function that gives NULL past the last.
    const char *known_words;
    const char *(*known_word_at)(int index);

    resume_rule on_resume;
    path_use path;
    bool by_content;      // --resume compares what it names, and not the name
    bool shapes_rows;     // it has a say in the tokens that records become
    bool is_transient;    // neither summary.json nor a saved step has it
    bool is_of_one_start; // a run's config.yaml leaves it out
    bool local;           // the ranks of a job may differ in it, as their machines do
} option;

typedef struct command {
    const char *name;
    int mask;
    const char *summary;
    const char *usage;
    const char *examples;
    bool takes_verb;
    bool takes_operand;
    bool solitary; // under a launcher, each process does it on its own

    // STC_INVALID means that no work was done. Any other error happened while running.
    // The world is NULL with no launcher.
    stc_status (*run)(settings *s, stc_group *world);
} command;

// Each gives NULL past the last.
const option *option_at(int index);
const command *command_at(int index);

// The words of which its value must be one, as a list. Empty for any.
stc_short_text option_choices(const option *of);

// Whether each of its words adds to a list.
bool option_repeats(const option *of);

// Whether --resume refuses another value for it, unless --allow-change names it.
bool option_is_fixed_on_resume(const option *of);

// The option of train that sets a field.
#define OPTION_OF(field) option_of_train(offsetof(settings, field))
const option *option_of_train(size_t offset);

extern const command export_command, train_command, plan_command, eval_command, generate_command,
    tokenize_command, download_command, launch_command, devices_command, schedule_command,
    timeline_command;

// The names that --chat-template takes, and then NULL.
const char *option_chat_template_at(int index);

// Whether a value of --token-cache turns it off, and so names no folder.
bool option_means_no_cache(const char *word);

#endif
