#include "cli/options/options.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    FOR_DATA = FOR_TRAIN | FOR_EVAL,
    FOR_TOKENS = FOR_MODELS | FOR_TOKENIZE,
    FOR_ROWS = FOR_DATA | FOR_TOKENIZE,
    FOR_ALL = FOR_TOKENS | FOR_EXPORT | FOR_DOWNLOAD | FOR_DEVICES | FOR_SCHEDULE | FOR_TIMELINE,
};

static const char *scheduler_name(int index) {
    return stc_scheduler_at(index) ? stc_scheduler_at(index)->name : NULL;
}

static const char *task_name(int index) {
    return stc_tasks()[index] ? stc_tasks()[index]->name : NULL;
}

static const char *word_for_no_cache(int index) {
    return (const char *const[]){"off", "none", "false", NULL}[index];
}

bool option_means_no_cache(const char *word) {
    int index = 0;
    while (word_for_no_cache(index) && strcmp(word_for_no_cache(index), word) != 0)
        index++;
    return word_for_no_cache(index);
}

static const char *fixed_option_name(int index) {
    for (int place = 0; option_at(place); place++)
        if (option_is_fixed_on_resume(option_at(place)) && index-- == 0)
            return option_at(place)->name;
    return NULL;
}

// clang-format off
#define SETS(field, of_kind) .offset = offsetof(settings, field), OPTION_##of_kind
#define BETWEEN(low, high) .bounds = {.least = (low), .most = (high)}
#define NOT_NEGATIVE BETWEEN(0, INFINITY)
#define POSITIVE .bounds = {0, INFINITY, .open_below = true}
#define ON_RESUME(rule) .on_resume = RESUME_##rule
#define OF_ONE_START .is_of_one_start = true
#define BELOW_ONE .bounds = {0, 1, .open_above = true}

static const option options[] = {
    {"config", SETS(config, NAME), FOR_TOKENS, "FILE",
     "take options from a YAML file, by their names; the command line wins, and --no-FLAG turns off "
     "a flag of the file's", ON_RESUME(FORGETS), OF_ONE_START, .is_transient = true,
     .local = true},

    {"model", SETS(model, NAME), FOR_TOKENS, "MODEL",
     "tiny, small or a config.json for fresh weights; a Hugging Face folder; a hub name, as "
     "gpt2 or owner/name; a PEFT adapter, by either; or a saved step",
     .heading = "Model", .initial = "tiny",
     .known_word_at = stc_language_model_preset, .by_content = true},
    {"model", SETS(model, NAME), FOR_EXPORT, "RUN|STEP",
     "another way to name the run, whose newest whole step is taken, or the step"},
    {"task", SETS(task, CHOICE), FOR_ROWS, "NAME",
     "what the model learns", .resolved = "by the model and the first records",
     .known_word_at = task_name, ON_RESUME(AS_RESOLVED)},
    {"labels", SETS(labels, NAME), FOR_ROWS, "NAMES",
     "a classifier's classes in order, as bad,good; one name makes it give a score",
     .resolved = "the model's, or else those in --data", .task = "classify"},
    {"dpo-beta", SETS(dpo_beta, NUMBER), FOR_DATA, "X",
     "under --task dpo, the higher it is, the closer the model stays to its reference",
     .initial = "0.1", POSITIVE, .task = "dpo"},
    {"reference", SETS(reference, NAME), FOR_EVAL, "MODEL",
     "under --task dpo, the model that --model was trained from", .task = "dpo"},
    {"tokenizer", SETS(tokenizer, NAME), FOR_TOKENS, "SOURCE",
     "bytes, a tokenizer.json, a folder or a hub name",
     .resolved = "the model's; bytes for fresh weights",
     .known_words = "bytes", .by_content = true},
    {"chat-template", SETS(chat_template, NAME), FOR_TOKENS, "SOURCE",
     "how chats are laid out: chatml or llama3, whose markers training adds, or a file of Jinja",
     .resolved = "the model's", .known_word_at = option_chat_template_at, .path = PATH_READ,
     .by_content = true},
    {"chat-date", SETS(chat_date, NAME), FOR_DATA, "DATE",
     "for a chat template that writes the date, as '26 Jul 2024'",
     .resolved = "the day that the run or the evaluation begins", ON_RESUME(FORGETS)},
    {"add-tokens", SETS(add_tokens, GLOBS), FOR_TRAIN | FOR_TOKENIZE, "TOKEN...",
     "make each of these words one token, with a new row of the embedding; it may repeat"},
    {"freeze", SETS(freeze, GLOBS), FOR_TRAIN, "GLOB",
     "leave the parameters with these names as they are, as '*.h.[0-5].*'; it may repeat"},
    {"dropout", SETS(dropout, NUMBER), FOR_TRAIN, "RATE",
     "replaces every dropout rate of the model",
     .resolved = "the model's; none under --task dpo", BELOW_ONE},
    {"seed", SETS(seed, INTEGER), FOR_TOKENS, "N",
     "for fresh weights, shuffling, masking, dropout and sampling", .initial = "0", NOT_NEGATIVE},

    {"lora-rank", SETS(lora_rank, INTEGER), FOR_TRAIN, "R",
     "freeze the model, and train an adapter of this rank", .heading = "LoRA and quantization",
     .resolved = "that of an adapter; otherwise the model itself is trained",
     BETWEEN(1, STC_MAX_LORA_RANK)},
    {"lora-alpha", SETS(lora_alpha, NUMBER), FOR_TRAIN, "X",
     "the adapter is scaled by this over its rank", .resolved = "twice the rank", POSITIVE},
    {"lora-dropout", SETS(lora_dropout, NUMBER), FOR_TRAIN, "RATE",
     "of the adapter's inputs", .initial = "0", BELOW_ONE},
    {"lora-targets", SETS(lora_targets, GLOBS), FOR_TRAIN, "GLOB",
     "the linear layers to adapt, as q_proj or 'layers.[0-5].mlp.*'; it may repeat",
     .resolved = "every linear layer of the blocks"},
    {"quantize", SETS(quantize, CHOICE), FOR_MODELS | FOR_EXPORT, "NAME",
     "store the frozen linear weights of the blocks in 4 or 8 bits",
     .resolved = "as in an adapter's run; otherwise none", .choices = "none nf4 int8"},
    {"base-model", SETS(base_model, NAME), FOR_TOKENS | FOR_EXPORT, "MODEL",
     "where an adapter's base is now, as a folder or a hub name",
     .resolved = "what the adapter names", ON_RESUME(FORGETS), .local = true},

    {"data", SETS(data, PATHS), FOR_ROWS, "PATH...",
     "text, records in JSON, CSV, TSV, Parquet or Arrow, or .bin tokens: a file, several, or a "
     "folder; text formats may be in gzip or zstd",
     .heading = "Data", .path = PATH_READ, .by_content = true},
    {"text", SETS(prompt, TEXT), FOR_TOKENIZE, "TEXT",
     "what to encode, in place of --data", .excludes = "data"},
    {"chat", SETS(chat, FLAG), FOR_TOKENIZE, NULL,
     "lay --text out as a user's turn, as generate does"},
    {"val-data", SETS(val_data, PATHS), FOR_TRAIN, "PATH...",
     "held-out data, scored at the start and the end of the run", ON_RESUME(AS_GIVEN),
     .path = PATH_READ},
    {"val-split", SETS(val_split, NUMBER), FOR_ROWS, "SIZE",
     "hold out this share of --data, as 0.05, or so many records, drawn from --seed; eval scores "
     "that part", BETWEEN(0, 1e15), .excludes = "val-data"},
    {"held-out", SETS(shows_held_out, FLAG), FOR_TOKENIZE, NULL,
     "take what eval would: the part that --val-split holds out, or a folder's validation split"},
    {"data-weights", SETS(data_weights, NAME), FOR_TRAIN, "W1,W2",
     "each path's share of the rows, as 3,1 for two; one that is used up starts again",
     .resolved = "each row once in an epoch"},
    {"columns", SETS(columns, NAME), FOR_ROWS, "KEY=COLUMN",
     "which column of the records is which key, as prompt=question,completion=answer; label= "
     "drops that key", .shapes_rows = true},
    {"seq-len", SETS(seq_len, INTEGER), FOR_ROWS, "N",
     "the most input tokens in a row", BETWEEN(1, 1 << 24),
     .resolved = "the longest record, or 1024 for text, tokens and --pack; at most the model's "
                 "limit",
     .shapes_rows = true},
    {"source-len", SETS(source_len, INTEGER), FOR_ROWS, "N",
     "the most tokens in a source of seq2seq, so that --seq-len limits only its target",
     .resolved = "--seq-len", BETWEEN(1, 1 << 24), .shapes_rows = true, .task = "seq2seq"},
    {"overlong", SETS(overlong, CHOICE), FOR_ROWS, "WHAT",
     "for longer records, of which only a text can be split, and others are then cut",
     .initial = "split", .choices = "split cut drop error", .shapes_rows = true},
    {"pack", SETS(pack, FLAG), FOR_ROWS, NULL,
     "fill each row with whole records, which do not see each other", .shapes_rows = true},
    {"token-cache", SETS(token_cache, NAME), FOR_ROWS, "FOLDER",
     "where the tokens of large data are kept for later starts, or off",
     .resolved = "~/.cache/stagecoach/tokens", .known_word_at = word_for_no_cache,
     .path = PATH_WRITTEN, .local = true, ON_RESUME(AS_GIVEN)},
    {"token-cache-limit", SETS(token_cache_limit, BYTES), FOR_ROWS, "SIZE",
     "the most that it holds", .resolved = "32GiB", .local = true, ON_RESUME(AS_GIVEN)},
    {"batch-size", SETS(batch_size, INTEGER), FOR_DATA, "N",
     "rows in a step", .initial = "16", BETWEEN(1, 1 << 20)},
    {"no-shuffle", SETS(no_shuffle, FLAG), FOR_TRAIN, NULL,
     "take the rows in order"},

    {"steps", SETS(steps, INTEGER), FOR_TRAIN, "N",
     "the length of the run", .heading = "Training", .resolved = "one epoch", BETWEEN(1, 1e12),
     ON_RESUME(AS_RESOLVED)},
    {"epochs", SETS(epochs, NUMBER), FOR_TRAIN, "X",
     "the length of the run, in passes over the data", POSITIVE, ON_RESUME(FORGETS),
     .excludes = "steps"},
    {"optimizer", SETS(optimizer, CHOICE), FOR_TRAIN, "NAME",
     "the update rule; muon takes the blocks' matrices, and leaves the rest to AdamW",
     .initial = "adamw", .choices = "adamw sgd muon"},
    {"lr", SETS(lr, NUMBER), FOR_TRAIN, "RATE",
     "the peak learning rate",
     .resolved = "2e-4 for LoRA; 1e-3 for tiny, 6e-4 for other fresh weights, 2e-5 for loaded ones",
     NOT_NEGATIVE},
    {"lr-schedule", SETS(lr_schedule, CHOICE), FOR_TRAIN, "NAME",
     "how the rate falls", .initial = "cosine", .choices = "constant linear cosine"},
    {"warmup-steps", SETS(warmup_steps, COUNT), FOR_TRAIN, "N|PERCENT",
     "steps in which the rate climbs to its peak, or a share of the run's, as 5%",
     .initial = "0", BETWEEN(0, 1e12)},
    {"min-lr", SETS(min_lr, NUMBER), FOR_TRAIN, "RATE",
     "the rate that the schedule falls toward", .initial = "0", NOT_NEGATIVE},
    {"weight-decay", SETS(weight_decay, NUMBER), FOR_TRAIN, "X",
     "on matrices, never on biases or norm gains", .initial = "0", NOT_NEGATIVE},
    {"clip", SETS(clip, NUMBER), FOR_TRAIN, "NORM",
     "the limit on the global gradient norm; 0 for none", .initial = "1", NOT_NEGATIVE},
    {"betas", SETS(betas, PAIR), FOR_TRAIN, "B1,B2",
     "AdamW's decay rates", .initial = "0.9,0.999", BELOW_ONE},
    {"eps", SETS(eps, NUMBER), FOR_TRAIN, "X",
     "AdamW's epsilon", .initial = "1e-8", POSITIVE},
    {"momentum", SETS(momentum, NUMBER), FOR_TRAIN, "X",
     "SGD's or Muon's momentum", .initial = "0", .resolved = "0 for SGD, 0.95 for Muon",
     BELOW_ONE},
    {"muon-scaling", SETS(muon_scaling, CHOICE), FOR_TRAIN, "NAME",
     "how Muon's rate follows a matrix's shape", .initial = "match_rms_adamw",
     .choices = "match_rms_adamw original"},
    {"muon-lr-factor", SETS(muon_lr_factor, NUMBER), FOR_TRAIN, "X",
     "Muon's rate, as a multiple of AdamW's", .initial = "1", POSITIVE},

    {"eval-every", SETS(eval_every, INTERVAL), FOR_TRAIN, "N|TIME|epoch",
     "also score the held-out data after this many steps, a time such as 30m, or each epoch",
     .heading = "Evaluation", ON_RESUME(AS_GIVEN), .known_words = "epoch"},
    {"early-stopping-patience", SETS(early_stopping_patience, INTEGER), FOR_TRAIN, "N",
     "end the run once this many evaluations in a row have not lowered the held-out loss; 0 for "
     "never", .initial = "0", BETWEEN(0, 1e12), ON_RESUME(AS_GIVEN)},
    {"early-stopping-threshold", SETS(early_stopping_threshold, NUMBER), FOR_TRAIN, "X",
     "an evaluation must lower that loss by more than this to count", .initial = "0", NOT_NEGATIVE,
     ON_RESUME(AS_GIVEN)},

    {"prompt", SETS(prompt, TEXT), FOR_GENERATE, "TEXT",
     "the text to continue", .heading = "Sampling", .resolved = "the start of a text"},
    {"prompts", SETS(prompts, NAME), FOR_GENERATE, "FILE",
     "many prompts, as lines of text or as records; each result is a line of JSON",
     .path = PATH_READ, .by_content = true, .excludes = "prompt"},
    {"columns", SETS(columns, NAME), FOR_GENERATE, "KEY=COLUMN",
     "which column of --prompts is which key, as prompt=question"},
    {"batch-size", SETS(batch_size, INTEGER), FOR_GENERATE, "N",
     "the prompts of --prompts that are continued together", .initial = "16", BETWEEN(1, 1 << 16)},
    {"chat", SETS(chat, FLAG), FOR_GENERATE, NULL,
     "take the prompt as a user's turn, and print the assistant's reply"},
    {"system", SETS(system, TEXT), FOR_GENERATE | FOR_TOKENIZE, "TEXT",
     "the system prompt of --chat", .resolved = "the template's"},
    {"seq-len", SETS(seq_len, INTEGER), FOR_GENERATE, "N",
     "the most tokens that the model sees", .resolved = "the model's limit", BETWEEN(1, 1 << 24)},
    {"source-len", SETS(source_len, INTEGER), FOR_GENERATE, "N",
     "the most tokens of the prompt that an encoder sees", .resolved = "--seq-len, or else all",
     BETWEEN(1, 1 << 24), .task = "seq2seq"},
    {"max-new-tokens", SETS(max_new_tokens, INTEGER), FOR_GENERATE, "N",
     "the most tokens to add", .initial = "256", BETWEEN(0, 1 << 30)},
    {"temperature", SETS(temperature, NUMBER), FOR_GENERATE, "X",
     "divides the logits; 0 takes the likeliest token", .initial = "1", NOT_NEGATIVE},
    {"top-k", SETS(top_k, INTEGER), FOR_GENERATE, "N",
     "keep only this many of the likeliest tokens; 0 for all", .initial = "0", NOT_NEGATIVE},
    {"top-p", SETS(top_p, NUMBER), FOR_GENERATE, "P",
     "keep the fewest tokens whose chances add up to this", .initial = "1",
     .bounds = {0, 1, .open_below = true}},

    {"pp", SETS(pp, INTEGER), FOR_MODELS, "N",
     "pipeline ranks", .heading = "Layout", .resolved = "the planner's choice",
     BETWEEN(1, 1 << 20), ON_RESUME(AS_RESOLVED)},
    {"dp", SETS(dp, INTEGER), FOR_MODELS, "N",
     "data-parallel replicas of each pipeline rank",
     .resolved = "1; with a launcher, several GPUs or --exact, the planner's choice",
     BETWEEN(1, 1 << 20), ON_RESUME(AS_RESOLVED)},
    {"tp", SETS(tp, INTEGER), FOR_MODELS, "N",
     "tensor-parallel ranks, which split each layer's heads, MLP and vocabulary",
     .resolved = "1; with a launcher or several GPUs, the planner's choice",
     BETWEEN(1, 1 << 10), ON_RESUME(AS_RESOLVED)},
    {"cp", SETS(cp, INTEGER), FOR_DATA, "N",
     "context-parallel ranks, which split each micro-batch's tokens",
     .resolved = "1; with a launcher or several GPUs, the planner's choice",
     BETWEEN(1, 1 << 10), ON_RESUME(AS_RESOLVED)},
    {"shard", SETS(shard, CHOICE), FOR_MODELS, "NAME",
     "what the replicas and their cp ranks split among them, as in DDP, ZeRO-2, ZeRO-3 and HSDP",
     .resolved = "the planner's choice", .choices = "none grad-op full hybrid",
     ON_RESUME(AS_RESOLVED)},
    {"shard-size", SETS(shard_size, INTEGER), FOR_MODELS, "N",
     "ranks along dp and cp that share one copy of the weights, under --shard hybrid",
     BETWEEN(1, 1 << 20), ON_RESUME(AS_RESOLVED)},
    {"exact", SETS(exact, FLAG), FOR_TRAIN, NULL,
     "give the same bits for every --dp, --tp, --cp and --shard, at some cost in speed",
     ON_RESUME(AS_GIVEN)},
    {"schedule", SETS(schedule, NAME), FOR_MODELS, "NAME|FILE",
     "the order of each rank's work: gpipe, 1f1b, zb1p, interleaved, zbv, vhalf, or a file in "
     "PyTorch's CSV", .resolved = "the planner's choice", ON_RESUME(AS_GIVEN),
     .known_word_at = scheduler_name, .path = PATH_READ},
    {"chunks", SETS(chunks, INTEGER), FOR_MODELS | FOR_SCHEDULE, "N",
     "stages on each rank, for interleaved", .resolved = "2", BETWEEN(1, 4096),
     ON_RESUME(AS_GIVEN)},
    {"balance", SETS(balance, BALANCE), FOR_MODELS, "LIST",
     "layers in each stage, as 5,4,4,5; or cost, profile or memory", .initial = "cost",
     ON_RESUME(AS_GIVEN),
     .known_words = "cost profile memory"},
    {"micro-batch-size", SETS(micro_batch_size, INTEGER), FOR_DATA, "N",
     "rows in a micro-batch; the last may be smaller", BETWEEN(1, 1 << 20),
     .resolved = "on the CPU 1, or records of about 200 tokens or more; on GPUs up to 8,192 tokens, and fewer to keep all of them busy"},
    {"recompute", SETS(recompute, CHOICE), FOR_TRAIN, "MODE",
     "what the backward computes again, to save memory", .resolved = "the least that fits",
     .choices = "never selective except-last always", ON_RESUME(AS_GIVEN)},
    {"offload", SETS(offload, CHOICES), FOR_MODELS, "LIST",
     "what to keep in host memory, with commas between", .resolved = "none",
     .choices = "none activations optimizer parameters", ON_RESUME(AS_GIVEN)},
    {"memory-limit", SETS(memory_limit, BYTES), FOR_MODELS, "SIZE",
     "for each rank, as 6GiB", .resolved = "what the device has", .local = true,
     ON_RESUME(AS_GIVEN)},
    {"device", SETS(device, DEVICE), FOR_MODELS, "NAME",
     "cpu, cuda, or some GPUs as cuda:0,1", .resolved = "the GPUs, if there are any",
     .local = true, ON_RESUME(AS_GIVEN), .known_words = "cpu cuda"},
    {"threads", SETS(threads, INTEGER), FOR_MODELS, "N",
     "compute threads for each rank", .resolved = "the cores, shared out", .local = true,
     BETWEEN(1, 1024), ON_RESUME(AS_GIVEN)},
    {"precision", SETS(precision, CHOICE), FOR_MODELS, "NAME",
     "of the weights that layers see; master weights and sums stay fp32",
     .resolved = "fp32 on the CPU; bf16 on a GPU", .choices = "fp32 bf16 fp16"},
    {"reduce-dtype", SETS(reduce_dtype, CHOICE), FOR_TRAIN, "NAME",
     "of gradients on their way between replicas; bf16 halves that traffic, and rounds them",
     .initial = "fp32", .choices = "fp32 bf16"},
    {"timeout", SETS(timeout, NUMBER), FOR_MODELS, "SECONDS",
     "how long to wait for a silent rank", .initial = "600", POSITIVE, ON_RESUME(AS_GIVEN)},
    {"detect-anomaly", SETS(detect_anomaly, FLAG), FOR_MODELS, NULL,
     "if a result is not finite, name the op that gave the first NaN; it is slower",
     ON_RESUME(FORGETS), OF_ONE_START},

    {"pp", SETS(pp, INTEGER), FOR_SCHEDULE, "N",
     "pipeline ranks", .resolved = "4, or a file's", BETWEEN(1, 4096)},
    {"micro-batches", SETS(micro_batches, INTEGER), FOR_SCHEDULE, "N",
     "in a step", .resolved = "twice the ranks, or a file's", BETWEEN(1, 4096)},
    {"costs", SETS(costs, TRIPLE), FOR_SCHEDULE, "F,I,W",
     "of a rank's whole share of the model for one micro-batch: its forward, its input gradient "
     "and its weight gradient", .heading = "Time", .initial = "1,1,1", BETWEEN(0, 1e12)},
    {"transfer-cost", SETS(transfer_cost, NUMBER), FOR_SCHEDULE, "X",
     "from one rank to another", .initial = "0", BETWEEN(0, 1e12)},
    {"run", SETS(run, FLAG), FOR_SCHEDULE, NULL,
     "also train under the schedule, on stages that sleep for their costs, and time that"},
    {"unit-seconds", SETS(unit_seconds, NUMBER), FOR_SCHEDULE, "X",
     "how long a cost of 1 takes under --run", POSITIVE,
     .resolved = "what gives a stage 20 ms for each of F, I and W, on average"},
    {"steps", SETS(steps, INTEGER), FOR_SCHEDULE, "N",
     "to run, of which the fastest is reported", .resolved = "3", BETWEEN(1, 100)},

    {"gpu", SETS(gpu, NAME), FOR_PLAN, "KIND",
     "plan for GPUs of this kind, as h100-80gb", .heading = "Cluster", .resolved = "this machine",
     .known_word_at = stc_gpu_kind, .excludes = "device"},
    {"gpus", SETS(gpus, INTEGER), FOR_PLAN, "N",
     "in each node", .resolved = "1", BETWEEN(1, 1 << 10)},
    {"nodes", SETS(nodes, INTEGER), FOR_PLAN, "N",
     "machines", .resolved = "1", BETWEEN(1, 1 << 16)},
    {"gpu-memory", SETS(gpu_memory, BYTES), FOR_PLAN, "SIZE",
     "of each GPU", .resolved = "the kind's"},
    {"link", SETS(link, BYTES), FOR_PLAN, "SIZE",
     "what a GPU can send within its node in a second, as 450GB", .resolved = "the kind's"},
    {"network", SETS(network, BYTES), FOR_PLAN, "SIZE",
     "and to other nodes", .resolved = "that of the kind's usual server"},

    {"resume", SETS(resume, FLAG), FOR_TRAIN, NULL,
     "go on from the newest whole step in --out, with its options where none are given; if no step "
     "was ever saved there, start afresh", .heading = "Saving and resuming", ON_RESUME(FORGETS),
     OF_ONE_START, .excludes = "overwrite"},
    {"allow-change", SETS(allow_change, GLOBS), FOR_TRAIN, "NAME",
     "let --resume change this option though that changes the result, as lr or data; it may repeat",
     ON_RESUME(FORGETS),
     .known_word_at = fixed_option_name, OF_ONE_START},
    {"save-every", SETS(save_every, INTERVAL), FOR_TRAIN, "N|TIME|epoch",
     "save a step after this many steps, a time, or each epoch, and at the end; or never",
     .initial = "30m", ON_RESUME(AS_GIVEN), .known_words = "epoch never"},
    {"keep", SETS(keep, INTEGER), FOR_TRAIN, "N",
     "how many saved steps to keep, beside the best one", .initial = "3", BETWEEN(1, 1 << 30),
     ON_RESUME(AS_GIVEN)},
    {"time-limit", SETS(time_limit, DURATION), FOR_TRAIN, "TIME",
     "save and stop before this much time has passed since the command began, as 4h",
     .initial = "none", ON_RESUME(AS_GIVEN), .known_words = "none", OF_ONE_START},

    {"out", SETS(out, NAME), FOR_TRAIN, "FOLDER",
     "the run's folder", .heading = "Output", .resolved = "a new one under runs/",
     ON_RESUME(FORGETS), OF_ONE_START},
    {"out", SETS(out, NAME), FOR_TOKENIZE, "FILE",
     "write the tokens of --data there, in llm.c's format"},
    {"out", SETS(out, NAME), FOR_EXPORT, "FOLDER",
     "where to write the model"},
    {"show", SETS(show, INTEGER), FOR_TOKENIZE, "N",
     "print the first rows of --data, with their scored tokens marked", BETWEEN(1, 1 << 20)},
    {"merge", SETS(merge, FLAG), FOR_EXPORT, NULL,
     "fold an adapter into its base, and write the whole model"},
    {"export-step", SETS(export_step, CHOICE), FOR_TRAIN | FOR_EXPORT, "WHICH",
     "the step that becomes the model; the best has the lowest held-out loss",
     .resolved = "best with early stopping; otherwise last", .choices = "last best",
     ON_RESUME(AS_GIVEN)},
    {"export-dtype", SETS(export_dtype, CHOICE), FOR_TRAIN | FOR_EXPORT, "NAME",
     "of the exported weights; 16 bits halve the files, and round what was learnt",
     .initial = "fp32", .choices = "fp32 bf16 fp16", ON_RESUME(AS_GIVEN)},
    {"max-shard-size", SETS(max_shard_size, BYTES), FOR_TRAIN | FOR_EXPORT, "SIZE",
     "the most weights in one file", .initial = "5GB", ON_RESUME(AS_GIVEN)},
    {"overwrite", SETS(overwrite, FLAG), FOR_TRAIN, NULL,
     "replace the run that --out holds, and the file that --trace names", ON_RESUME(FORGETS),
     OF_ONE_START},
    {"overwrite", SETS(overwrite, FLAG), FOR_EXPORT, NULL,
     "replace the model that --out holds"},
    {"overwrite", SETS(overwrite, FLAG), FOR_TOKENIZE, NULL,
     "replace the file that --out names"},
    {"no-tensorboard", SETS(no_tensorboard, FLAG), FOR_TRAIN, NULL,
     "write no event files for TensorBoard", ON_RESUME(AS_GIVEN)},
    {"trace", SETS(trace, NAME), FOR_TRAIN, "FILE",
     "write a timeline of some steps, for Perfetto and 'stagecoach timeline'", ON_RESUME(AS_GIVEN),
     .path = PATH_WRITTEN, OF_ONE_START},
    {"trace-steps", SETS(trace_steps, STEPS), FOR_TRAIN, "A:B",
     "the first and the last step of the trace", .resolved = "2:4", ON_RESUME(AS_GIVEN),
     OF_ONE_START},
    {"csv", SETS(csv, NAME), FOR_SCHEDULE, "FILE",
     "write the schedule in PyTorch's CSV"},
    {"svg", SETS(svg, NAME), FOR_SCHEDULE, "FILE",
     "draw the simulated step there"},
    {"trace", SETS(trace, NAME), FOR_SCHEDULE, "FILE",
     "write a timeline of the steps of --run"},
    {"step", SETS(step, INTEGER), FOR_TIMELINE, "N",
     "the step to draw", .resolved = "the trace's first", BETWEEN(1, 1e12)},
    {"svg", SETS(svg, NAME), FOR_TIMELINE, "FILE",
     "also draw it as a picture"},
    {"overwrite", SETS(overwrite, FLAG), FOR_SCHEDULE, NULL,
     "replace the files that --csv, --svg and --trace name"},
    {"overwrite", SETS(overwrite, FLAG), FOR_TIMELINE, NULL,
     "replace the file that --svg names"},
    {"json", SETS(json, FLAG), FOR_ALL, NULL,
     "print the result as JSON", ON_RESUME(FORGETS), OF_ONE_START},
    {"help", SETS(help, FLAG), FOR_ALL, NULL,
     "print this text", ON_RESUME(FORGETS),
     .is_transient = true, OF_ONE_START},
};
// clang-format on

_Static_assert(STC_COUNT(options) <= MOST_OPTIONS, "settings.given has a place for each option");

const char *option_chat_template_at(int index) {
    return index == 0 ? "chatml" : index == 1 ? "llama3" : NULL;
}

const option *option_at(int index) {
    return index < STC_COUNT(options) ? &options[index] : NULL;
}

const command *command_at(int index) {
    static const command *const commands[] = {
        &train_command,    &eval_command,     &generate_command, &plan_command,
        &schedule_command, &timeline_command, &tokenize_command, &export_command,
        &download_command, &launch_command,   &devices_command};
    return index < STC_COUNT(commands) ? commands[index] : NULL;
}

bool option_was_given(const settings *s, size_t offset) {
    for (int index = 0; index < STC_COUNT(options); index++)
        if (options[index].offset == offset && s->given[index])
            return true;
    return false;
}

bool option_was_resumed(const settings *s, size_t offset) {
    for (int index = 0; index < STC_COUNT(options); index++)
        if (options[index].offset == offset && s->resumed[index])
            return true;
    return false;
}

stc_short_text option_choices(const option *of) {
    stc_short_text list;
    snprintf(list.text, sizeof list.text, "%s", of->choices ? of->choices : "");
    for (int index = 0; of->kind == OPTION_CHOICE && !of->choices && of->known_word_at(index);
         index++) {
        size_t length = strlen(list.text);
        snprintf(list.text + length, sizeof list.text - length, "%s%s", index ? " " : "",
                 of->known_word_at(index));
    }
    return list;
}

bool option_repeats(const option *of) {
    return of->kind == OPTION_PATHS || of->kind == OPTION_GLOBS;
}

bool option_is_fixed_on_resume(const option *of) {
    return of->commands & FOR_TRAIN && of->on_resume == RESUME_FIXED;
}

const option *option_of_train(size_t offset) {
    const option *each = options;
    while (each->offset != offset || !(each->commands & FOR_TRAIN))
        each++;
    return each;
}

int64_t settings_tp_times_cp(const settings *s) {
    return (s->tp ? s->tp : 1) * (s->cp ? s->cp : 1);
}

bool settings_hold_out(const settings *s) {
    return s->val_data.count || s->val_split > 0;
}

bool settings_export_best(const settings *s) {
    return s->export_step ? strcmp(s->export_step, "best") == 0 : s->early_stopping_patience > 0;
}

bool settings_save_steps(const settings *s) {
    return s->save_every.steps || s->save_every.seconds > 0 || s->save_every.epoch ||
           settings_export_best(s);
}
