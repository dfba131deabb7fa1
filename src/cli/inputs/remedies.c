#include "cli/inputs/remedies.h"

#include "cli/inputs/data.h"
#include "cli/options/micro_batch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// Rows are halved down to an eighth of their length, or to this if it is less. Hardly anything is
// learnt from shorter ones.
enum { SHORT_ROW = 128 };

// The run with some options changed. The engine is a copy, and owns nothing.
typedef struct trial {
    engine engine;
    settings settings;
    engine_task task;
} trial;

typedef struct additions {
    char text[sizeof(stc_path) + 512];
    int offers;
} additions;

STC_PRINTF(2) static void append(additions *to, const char *format, ...) {
    size_t used = strlen(to->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
    va_end(arguments);
}

// ---- Trying ----

static bool succeeds(stc_status status) {
    bool succeeded = !status;
    stc_status_free(status);
    return succeeded;
}

static stc_status try_planning(const trial *t, bool *out_fits) {
    const settings *s = &t->settings;
    int64_t rows = s->batch_size;
    if (t->task.purpose != STC_TRAIN && stc_dataset_describe(t->task.data).rows < rows)
        rows = stc_dataset_describe(t->task.data).rows;
    data_tensors tensors;
    return engine_fits(&t->engine, *s, t->task.purpose, data_example(rows, s->seq_len, &tensors),
                       t->task.cluster, out_fits);
}

// An option that makes the run impossible is just no remedy.
static bool fits(const trial *t) {
    bool fitting = false;
    return succeeds(try_planning(t, &fitting)) && fitting;
}

static bool fits_at_length(trial t, int64_t length) {
    t.settings.seq_len = length;
    return fits(&t);
}

// Shorter rows split or cut records, which may leave long rows no longer rare, or no targets.
static bool fits_with_data_at_length(trial t, int64_t length) {
    if (!t.engine.ragged)
        return true;
    t.settings.seq_len = length;
    stc_dataset *data = NULL;
    stc_dataset_options options = data_options(&t.engine, &t.settings);
    options.held_out = t.task.purpose != STC_TRAIN;
    bool opened =
        succeeds(data_open(&t.engine, "--data", t.settings.data, options, &data, &(uint64_t){0}));
    if (opened)
        data_adopt(&t.engine, &t.settings, data);
    t.task.data = data;
    bool fitting = opened && fits(&t);
    stc_dataset_close(data);
    return fitting;
}

// The longest power of two that fits, or 0.
static int64_t fitting_length(const trial *t) {
    int64_t refused = t->settings.seq_len;
    int least = 1, beyond = 1; // exponents
    while (INT64_C(2) << least <= SHORT_ROW && INT64_C(16) << least <= refused)
        least++;
    while (INT64_C(1) << beyond < refused)
        beyond++;
    if (least >= beyond || !fits_at_length(*t, INT64_C(1) << least))
        return 0;
    int best = least;
    while (best + 1 < beyond) {
        int middle = (best + beyond) / 2;
        *(fits_at_length(*t, INT64_C(1) << middle) ? &best : &beyond) = middle;
    }
    while (best >= least && !fits_with_data_at_length(*t, INT64_C(1) << best))
        best--;
    return best >= least ? INT64_C(1) << best : 0;
}

// ---- Offering ----

static void offer(additions *to, const char *options) {
    append(to, "%s with %s", to->offers++ ? ", or" : ". Beyond the layout, it would fit", options);
}

// On a GPU, shorter rows would by default come in larger micro-batches than those that were
// planned.
static void offer_length(additions *to, const trial *asked, const char *others, int64_t length) {
    const engine *e = &asked->engine;
    settings s = asked->settings;
    s.seq_len = length;
    offer(to, others);
    append(to, "%s--seq-len %" PRId64, *others ? " " : "", length);
    if (e->resumed.step)
        append(to, " --allow-change seq-len");
    else if (!GIVEN(&s, micro_batch_size) &&
             micro_batch_default_rows(&s, &e->language_model, e->gpus) != s.micro_batch_size)
        append(to, " --micro-batch-size %" PRId64, s.micro_batch_size);
}

typedef struct model_change {
    const char *options;
    int64_t lora_rank;
    const char *quantize;
} model_change;

// The mildest first.
static const model_change model_changes[] = {{"--lora-rank 16", 16, NULL},
                                             {"--quantize nf4", 0, "nf4"},
                                             {"--lora-rank 16 --quantize nf4", 16, "nf4"}};

// Gives the longest rows that fit with the change, or 0.
static int64_t length_with(trial t, const model_change *change) {
    settings *s = &t.settings;
    if (change->lora_rank && (s->lora_rank || t.task.purpose != STC_TRAIN))
        return 0;
    if (change->quantize && strcmp(s->quantize, change->quantize) == 0)
        return 0;
    if (change->lora_rank)
        s->lora_rank = change->lora_rank;
    if (change->quantize) {
        s->quantize = change->quantize;
        s->given[OPTION_OF(quantize) - option_at(0)] = true;
    }
    engine changed = {
        .world = t.engine.world, .has_no_text = true, .keeps_tokens = t.engine.keeps_tokens};
    int64_t length = 0;
    if (succeeds(engine_open(&changed, s, (stc_language_model_options){.without_weights = true}))) {
        t.engine.language_model = changed.language_model;
        length = fits(&t) ? s->seq_len : fitting_length(&t);
    }
    engine_close(&changed);
    return length;
}

// It offers the mildest change that allows the longest rows, if those are longer than `length`.
static void offer_model_change(additions *to, const trial *asked, int64_t length) {
    const model_change *best = NULL;
    for (int i = 0; i < STC_COUNT(model_changes) && length < asked->settings.seq_len; i++) {
        int64_t allowed = length_with(*asked, &model_changes[i]);
        best = allowed > length ? &model_changes[i] : best;
        length = allowed > length ? allowed : length;
    }
    if (best && length == asked->settings.seq_len)
        offer(to, best->options);
    else if (best)
        offer_length(to, asked, best->options, length);
}

static void name_longest_record(additions *to, const stc_dataset *data) {
    stc_dataset_facts facts = data ? stc_dataset_describe(data) : (stc_dataset_facts){0};
    if (facts.longest_record)
        append(to, ". Rows have %s because of the record at %s",
               stc_format_amount(facts.row_length, "token").text, facts.longest_record);
}

static stc_status extend(stc_status refusal, const additions *added) {
    stc_status extended = stc_fail(STC_INVALID, "%s%s", stc_status_message(refusal), added->text);
    stc_status_free(refusal);
    return extended;
}

stc_status remedies_add(stc_status outcome, const engine *e, const settings *s, engine_task task) {
    trial asked = {*e, *s, task};
    bool fitting = true;
    if (stc_status_code(outcome) != STC_INVALID || !succeeds(try_planning(&asked, &fitting)) ||
        fitting)
        return outcome;
    additions added = {0};
    int64_t length = fitting_length(&asked);
    if (length)
        offer_length(&added, &asked, "", length);
    trial untraced = asked;
    untraced.settings.trace = NULL;
    if (s->trace && fits(&untraced))
        offer(&added, "no --trace");
    // A resumed run's model is settled, and random weights are not worth freezing.
    bool is_random = task.is_plan ? e->language_model.preset != NULL : engine_is_fresh(e);
    if (!e->resumed.step && !is_random)
        offer_model_change(&added, &asked, length);
    name_longest_record(&added, task.data);
    return extend(outcome, &added);
}

// With the training rows' length as --seq-len, the trainer would be the same as this one.
stc_status remedies_add_for_held_out(stc_status outcome, const engine *e, const settings *s,
                                     const stc_dataset *held_out) {
    if (stc_status_code(outcome) != STC_INVALID)
        return outcome;
    additions added = {0};
    data_tensors tensors;
    stc_batch shorter = data_example(s->batch_size, s->seq_len, &tensors);
    if (stc_dataset_describe(held_out).row_length > s->seq_len &&
        succeeds(stc_trainer_prepare(e->trainer, STC_EVALUATE, shorter)))
        append(&added, ". It would fit with --seq-len %" PRId64, s->seq_len);
    name_longest_record(&added, held_out);
    return stc_status_wrap(extend(outcome, &added), "--val-data");
}
