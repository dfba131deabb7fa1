#include "options.h"

#include <math.h>

enum {
    FOR_DATA = FOR_TRAIN | FOR_EVAL,
    FOR_MODELS = FOR_TRAIN | FOR_EVAL | FOR_GENERATE,
    FOR_ALL = FOR_MODELS | FOR_DEVICES,
};

// clang-format off
#define SETS(field, of_kind) .kind = OPTION_##of_kind, .offset = offsetof(settings, field)
#define BETWEEN(least, most) .bounds = {(least), (most)}
#define NOT_NEGATIVE .bounds = {0, INFINITY}
#define POSITIVE .bounds = {0, INFINITY, .open_below = true}
#define BELOW_ONE .bounds = {0, 1, .open_above = true}

static const option options[] = {
    {"model", SETS(model, NAME), "MODEL", FOR_MODELS,
     "tiny, small or a config.json for fresh weights, or a Hugging Face folder",
     .heading = "Model", .initial = "tiny"},
    {"tokenizer", SETS(tokenizer, NAME), "bytes", FOR_MODELS,
     "make each byte a token, whatever tokenizer the model came with",
     .resolved = "the model's; bytes for fresh weights"},
    {"dropout", SETS(dropout, NUMBER), "RATE", FOR_TRAIN,
     "replaces every dropout rate of the model", .resolved = "the model's", BELOW_ONE},
    {"seed", SETS(seed, INTEGER), "N", FOR_MODELS,
     "for fresh weights, shuffling, dropout and sampling", .initial = "0", NOT_NEGATIVE},

    {"data", SETS(data, PATHS), "PATH...", FOR_DATA,
     "text: a file, several, or a folder", .heading = "Data"},
    {"val-data", SETS(val_data, PATHS), "PATH...", FOR_TRAIN,
     "held-out text, scored at the end of the run"},
    {"seq-len", SETS(seq_len, INTEGER), "N", FOR_MODELS,
     "the most input tokens in a row", .resolved = "1024, or the model's limit if that is less",
     BETWEEN(1, 1 << 24)},
    {"batch-size", SETS(batch_size, INTEGER), "N", FOR_DATA,
     "rows in a step", .initial = "16", BETWEEN(1, 1 << 20)},
    {"no-shuffle", SETS(no_shuffle, FLAG), NULL, FOR_TRAIN,
     "take the rows in order"},

    {"steps", SETS(steps, INTEGER), "N", FOR_TRAIN,
     "the length of the run", .heading = "Training", .resolved = "one epoch", BETWEEN(1, 1e12)},
    {"epochs", SETS(epochs, NUMBER), "X", FOR_TRAIN,
     "the length of the run, in passes over the data", POSITIVE},
    {"optimizer", SETS(optimizer, CHOICE), "NAME", FOR_TRAIN,
     "the update rule", .initial = "adamw", .choices = "adamw sgd"},
    {"lr", SETS(lr, NUMBER), "RATE", FOR_TRAIN,
     "the peak learning rate",
     .resolved = "1e-3 for tiny, 6e-4 for other fresh weights, 2e-5 for loaded ones", NOT_NEGATIVE},
    {"lr-schedule", SETS(lr_schedule, CHOICE), "NAME", FOR_TRAIN,
     "how the rate falls", .initial = "cosine", .choices = "constant linear cosine"},
    {"warmup-steps", SETS(warmup_steps, INTEGER), "N", FOR_TRAIN,
     "steps in which the rate climbs to its peak", .initial = "0", BETWEEN(0, 1e12)},
    {"min-lr", SETS(min_lr, NUMBER), "RATE", FOR_TRAIN,
     "the rate that the schedule falls toward", .initial = "0", NOT_NEGATIVE},
    {"weight-decay", SETS(weight_decay, NUMBER), "X", FOR_TRAIN,
     "on matrices, never on biases or norm gains", .initial = "0", NOT_NEGATIVE},
    {"clip", SETS(clip, NUMBER), "NORM", FOR_TRAIN,
     "the limit on the global gradient norm; 0 for none", .initial = "1", NOT_NEGATIVE},
    {"betas", SETS(betas, PAIR), "B1,B2", FOR_TRAIN,
     "AdamW's decay rates", .initial = "0.9,0.999", BELOW_ONE},
    {"eps", SETS(eps, NUMBER), "X", FOR_TRAIN,
     "AdamW's epsilon", .initial = "1e-8", POSITIVE},
    {"momentum", SETS(momentum, NUMBER), "X", FOR_TRAIN,
     "SGD's momentum", .initial = "0", BELOW_ONE},

    {"prompt", SETS(prompt, TEXT), "TEXT", FOR_GENERATE,
     "the text to continue", .heading = "Sampling", .resolved = "the start of a line"},
    {"max-new-tokens", SETS(max_new_tokens, INTEGER), "N", FOR_GENERATE,
     "how many tokens to add", .initial = "256", BETWEEN(0, 1 << 30)},
    {"temperature", SETS(temperature, NUMBER), "X", FOR_GENERATE,
     "divides the logits; 0 takes the likeliest token", .initial = "1", NOT_NEGATIVE},
    {"top-k", SETS(top_k, INTEGER), "N", FOR_GENERATE,
     "keep only this many of the likeliest tokens; 0 for all", .initial = "0", NOT_NEGATIVE},
    {"top-p", SETS(top_p, NUMBER), "P", FOR_GENERATE,
     "keep the fewest tokens whose chances add up to this", .initial = "1",
     .bounds = {0, 1, .open_below = true}},

    {"pp", SETS(pp, INTEGER), "N", FOR_MODELS,
     "pipeline ranks", .heading = "Layout", .resolved = "chosen from the cores and the shapes",
     BETWEEN(1, 1 << 20)},
    {"schedule", SETS(schedule, CHOICE), "NAME", FOR_MODELS,
     "the order of each rank's work", .initial = "1f1b", .choices = "gpipe 1f1b",
     .lacking = "interleaved zb1p zbv vhalf"},
    {"balance", SETS(balance, BALANCE), "LIST", FOR_MODELS,
     "layers in each stage, as 5,4,4,5, or cost", .initial = "cost", .lacking = "profile memory"},
    {"micro-batch-size", SETS(micro_batch_size, INTEGER), "N", FOR_DATA,
     "rows in a micro-batch; the last may be smaller", .initial = "1", BETWEEN(1, 1 << 20)},
    {"recompute", SETS(recompute, CHOICE), "MODE", FOR_TRAIN,
     "which micro-batches run forward twice, to save memory", .resolved = "the first that fits",
     .choices = "never except-last always"},
    {"memory-limit", SETS(memory_limit, BYTES), "SIZE", FOR_MODELS,
     "for each rank, as 6GiB", .resolved = "what the machine has"},
    {"device", SETS(device, CHOICE), "NAME", FOR_MODELS,
     "what computes", .initial = "cpu", .choices = "cpu", .lacking = "cuda"},
    {"threads", SETS(threads, INTEGER), "N", FOR_MODELS,
     "compute threads for each rank", .resolved = "the cores, shared out", BETWEEN(1, 1024)},
    {"precision", SETS(precision, CHOICE), "NAME", FOR_MODELS,
     "of the arithmetic", .initial = "fp32", .choices = "fp32", .lacking = "bf16 fp16"},
    {"timeout", SETS(timeout, NUMBER), "SECONDS", FOR_MODELS,
     "how long to wait for a silent rank", .initial = "600", POSITIVE},

    {"out", SETS(out, NAME), "FOLDER", FOR_TRAIN,
     "the run's folder", .heading = "Output", .resolved = "a new one under runs/"},
    {"overwrite", SETS(overwrite, FLAG), NULL, FOR_TRAIN,
     "replace the run that --out holds"},
    {"eval-every", SETS(eval_every, INTERVAL), "N|TIME", FOR_TRAIN,
     "also score --val-data after this many steps, or a time such as 30m"},
    {"trace", SETS(trace, NAME), "FILE", FOR_TRAIN,
     "write a timeline of some steps, which Perfetto opens"},
    {"trace-steps", SETS(trace_steps, STEPS), "A:B", FOR_TRAIN,
     "the first and the last step of the trace", .resolved = "2:4"},
    {"json", SETS(json, FLAG), NULL, FOR_ALL,
     "print the result as JSON"},
    {"help", SETS(help, FLAG), NULL, FOR_ALL,
     "print this text"},
};
// clang-format on

_Static_assert(STC_COUNT(options) <= MOST_OPTIONS, "settings.given has a place for each option");

const char lacking_options[] =
    "allow-change chat chat-template chunks dp exact export-dtype freeze keep max-shard-size "
    "offload overlong resume save-every shard shard-size time-limit";

const char lacking_commands[] = "download export launch plan schedule timeline tokenize";

const option *option_at(int index) {
    return index < STC_COUNT(options) ? &options[index] : NULL;
}

const command *command_at(int index) {
    static const command *const commands[] = {&train_command, &eval_command, &generate_command,
                                              &devices_command};
    return index < STC_COUNT(commands) ? commands[index] : NULL;
}

bool option_was_given(const settings *s, size_t offset) {
    for (int index = 0; index < STC_COUNT(options); index++)
        if (options[index].offset == offset)
            return s->given[index];
    return false;
}
