#include "cli/inputs/remedies.h"

#include "cli/inputs/data.h"
#include "cli/inputs/shapes.h"
#include "cli/options/micro_batch.h"
#include "cli/output/string_buffer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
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

// Of the two options that limit a row, the longer is the one to shorten.
static bool shortens_source(const settings *s) {
    return s->source_len > s->seq_len;
}

static int64_t limit_of(const settings *s) {
    return shortens_source(s) ? s->source_len : s->seq_len;
}

static void set_limit(settings *s, int64_t length) {
    *(shortens_source(s) ? &s->source_len : &s->seq_len) = length;
}

// ---- Trying ----

static bool succeeds(stc_status status) {
    bool succeeded = !status;
    stc_status_free(status);
    return succeeded;
}

static stc_status try_planning(const trial *t, bool *out_fits) {
    const settings *s = &t->settings;
    if (t->task.purpose == STC_PREDICT)
        return engine_fits(&t->engine, *s, STC_PREDICT, t->task.example, NULL, out_fits);
    int64_t rows = s->batch_size;
    if (t->task.purpose != STC_TRAIN && stc_dataset_describe(t->task.data).rows < rows)
        rows = stc_dataset_describe(t->task.data).rows;
    batch_shapes tensors;
    return engine_fits(&t->engine, *s, t->task.purpose,
                       shapes_example(&t->engine, s, rows, &tensors), t->task.cluster, out_fits);
}

// An option that makes the run impossible is just no remedy.
static bool fits(const trial *t) {
    bool fitting = false;
    return succeeds(try_planning(t, &fitting)) && fitting;
}

// The default follows the records' lengths.
static void forget_default_rows(trial *t) {
    if (t->engine.ragged && !GIVEN(&t->settings, micro_batch_size) && !t->engine.resumed.step)
        t->settings.micro_batch_size = 0;
}

// For records it is a guess, which spares reading them at every length.
static bool fits_at_length(trial t, int64_t length) {
    stc_row_statistics *rows = &t.engine.row_statistics;
    set_limit(&t.settings, length);
    stc_row_widths widths = shapes_widths(&t.engine, &t.settings);
    double most = (double)widths.of[0];
    rows->mean_source_length = fmin(rows->mean_source_length, (double)widths.of[1]);
    rows->mean_length = fmin(rows->mean_length, most);
    rows->usual_length = fmin(rows->usual_length, most);
    rows->length_deviation = fmin(rows->length_deviation, most / 4);
    forget_default_rows(&t);
    return fits(&t);
}

// Shorter rows split or cut records, which may leave long rows no longer rare, or no targets.
static bool fits_with_data_at_length(trial t, int64_t length) {
    set_limit(&t.settings, length);
    stc_dataset *data = NULL;
    bool opened = succeeds(data_open_given(&t.engine, &t.settings, &data, &(uint64_t){0}));
    if (opened)
        data_adopt(&t.engine, &t.settings, data);
    forget_default_rows(&t);
    t.task.data = data;
    bool fitting = opened && fits(&t);
    stc_dataset_close(data);
    return fitting;
}

// These two give the greatest exponent of 2 from `least` and below `beyond` at which rows fit, or
// else `least` - 1.
static int bisect_exponent(const trial *t, int least, int beyond) {
    if (!fits_at_length(*t, INT64_C(1) << least))
        return least - 1;
    int best = least;
    while (best + 1 < beyond) {
        int middle = (best + beyond) / 2;
        *(fits_at_length(*t, INT64_C(1) << middle) ? &best : &beyond) = middle;
    }
    return best;
}

static int correct_exponent_by_data(const trial *t, int guess, int least, int beyond) {
    int best = guess;
    while (best + 1 < beyond && fits_with_data_at_length(*t, INT64_C(2) << best))
        best++;
    if (best > guess)
        return best;
    while (best >= least && !fits_with_data_at_length(*t, INT64_C(1) << best))
        best--;
    return best;
}

// The longest power of two that fits, or 0.
static int64_t fitting_length(const trial *t) {
    if (t->task.purpose == STC_PREDICT)
        return 0;
    int64_t refused = limit_of(&t->settings);
    int least = 1, beyond = 1; // exponents
    while (INT64_C(2) << least <= SHORT_ROW && INT64_C(16) << least <= refused)
        least++;
    while (INT64_C(1) << beyond < refused)
        beyond++;
    if (least >= beyond)
        return 0;
    int best = bisect_exponent(t, least, beyond);
    if (t->engine.ragged)
        best = correct_exponent_by_data(t, best, least, beyond);
    return best >= least ? INT64_C(1) << best : 0;
}

static bool names_single_rows(const char *refusal) {
    static const char words[] = "a micro-batch size of ";
    const char *found = strstr(refusal, words);
    return found && strtol(found + strlen(words), NULL, 10) == 1;
}

// Balanced micro-batches are as large under any limit, since they decide the bits.
static bool fits_with_single_rows(trial t) {
    settings *s = &t.settings;
    if (!t.engine.ragged || GIVEN(s, micro_batch_size) || s->micro_batch_size == 1 ||
        t.engine.resumed.step)
        return false;
    s->micro_batch_size = 1;
    s->given[OPTION_OF(micro_batch_size) - option_at(0)] = true;
    return fits(&t);
}

// It lets replicas send long rows alone. On GPUs it has a default micro-batch of its own.
static bool fits_when_exact(trial t) {
    settings *s = &t.settings;
    if (s->exact || !t.engine.ragged || t.task.purpose != STC_TRAIN)
        return false;
    s->exact = true;
    if (!GIVEN(s, micro_batch_size) && !t.engine.resumed.step)
        s->micro_batch_size = micro_batch_default_rows(s, engine_workload(&t.engine));
    return fits(&t);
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
    stc_language_model_options options = {
        .cache_rows = t.engine.language_model.cache_rows,
        .cache_positions = t.engine.language_model.cache_positions,
        .cache_source_positions = t.engine.language_model.cache_source_positions,
        .without_weights = true};
    int64_t length = 0;
    if (succeeds(engine_open(&changed, s, options))) {
        t.engine.language_model = changed.language_model;
        length = fits(&t) ? limit_of(s) : fitting_length(&t);
    }
    engine_close(&changed);
    return length;
}

// ---- Offering ----

typedef struct offer {
    const char *options; // may be ""
    int64_t length;      // of the rows that fit with them; 0 if none do
} offer;

// The mildest change that allows the longest rows, if those are longer than `length`.
static offer best_model_change(const trial *asked, int64_t length) {
    offer best = {"", 0};
    for (int i = 0; i < STC_COUNT(model_changes) && length < limit_of(&asked->settings); i++) {
        int64_t allowed = length_with(*asked, &model_changes[i]);
        if (allowed > length) {
            best = (offer){model_changes[i].options, allowed};
            length = allowed;
        }
    }
    return best;
}

static offer offer_less_tracing(trial t) {
    settings *s = &t.settings;
    s->trace_steps.last = s->trace_steps.first;
    if (GIVEN(s, trace_steps) && fits(&t))
        return (offer){"fewer --trace-steps", limit_of(s)};
    s->trace = NULL;
    return (offer){"no --trace", fits(&t) ? limit_of(s) : 0};
}

typedef struct advice {
    const trial *asked;
    offer offers[5];
    int64_t held_out_length; // at which held-out rows fit, or 0
    const stc_dataset *data; // may be NULL
} advice;

// On a GPU, shorter rows of a stream would by default come in larger micro-batches than those that
// were planned.
static void print_offer(FILE *out, const trial *asked, offer offered) {
    const engine *e = &asked->engine;
    settings s = asked->settings;
    fputs(offered.options, out);
    if (offered.length == limit_of(&s))
        return;
    const char *name = shortens_source(&s) ? "source-len" : "seq-len";
    set_limit(&s, offered.length);
    fprintf(out, "%s--%s %" PRId64, *offered.options ? " " : "", name, offered.length);
    if (e->resumed.step)
        fprintf(out, " --allow-change %s", name);
    else if (!GIVEN(&s, micro_batch_size) && !e->ragged &&
             micro_batch_default_rows(&s, engine_workload(e)) != s.micro_batch_size)
        fprintf(out, " --micro-batch-size %" PRId64, s.micro_batch_size);
}

static stc_status print_advice(FILE *out, const void *subject) {
    const advice *given = subject;
    for (int i = 0, printed = 0; i < STC_COUNT(given->offers); i++) {
        if (!given->offers[i].length)
            continue;
        fputs(printed++ ? ", or with " : ". Beyond the layout, it would fit with ", out);
        print_offer(out, given->asked, given->offers[i]);
    }
    if (given->asked && given->asked->engine.language_model.cache_rows > 1)
        fputs(". A smaller --batch-size needs less", out);
    if (given->held_out_length)
        fprintf(out, ". It would fit with --seq-len %" PRId64, given->held_out_length);
    stc_dataset_facts facts =
        given->data ? stc_dataset_describe(given->data) : (stc_dataset_facts){0};
    if (facts.longest_record && facts.row_length >= facts.widths.of[1])
        fprintf(out, ". Rows have %s because of the record at %s",
                stc_format_amount(facts.row_length, "token").text, facts.longest_record);
    return STC_OK;
}

static stc_status extend(stc_status refusal, const advice *given) {
    string_buffer added;
    if (succeeds(string_buffer_print(print_advice, given, &added))) {
        stc_status bare = refusal;
        refusal = stc_fail(STC_INVALID, "%s%s", stc_status_message(bare), added.text);
        stc_status_free(bare);
    }
    free(added.text);
    return refusal;
}

stc_status remedies_add(stc_status outcome, const engine *e, const settings *s, engine_task task) {
    trial asked = {*e, *s, task};
    bool fitting = true;
    if (stc_status_code(outcome) != STC_INVALID || !succeeds(try_planning(&asked, &fitting)) ||
        fitting)
        return outcome;
    advice given = {&asked, {{"", fitting_length(&asked)}}, .data = task.data};
    if (s->trace)
        given.offers[1] = offer_less_tracing(asked);
    if (fits_when_exact(asked))
        given.offers[2] = (offer){"--exact", limit_of(s)};
    if (!names_single_rows(stc_status_message(outcome)) && fits_with_single_rows(asked))
        given.offers[3] = (offer){"--micro-batch-size 1", limit_of(s)};
    // A resumed run's model is settled, and random weights are not worth freezing.
    bool is_random = task.is_plan ? e->language_model.preset != NULL : engine_is_fresh(e);
    if (!e->resumed.step && !is_random)
        given.offers[4] = best_model_change(&asked, given.offers[0].length);
    return extend(outcome, &given);
}

// With the training rows' length as --seq-len, the trainer would be the same as this one.
stc_status remedies_add_for_held_out(stc_status outcome, const engine *e, const settings *s,
                                     const stc_dataset *held_out) {
    if (stc_status_code(outcome) != STC_INVALID)
        return outcome;
    advice given = {.data = held_out};
    batch_shapes tensors;
    engine with_full_rows = *e;
    with_full_rows.widths = (stc_row_widths){0};
    stc_batch shorter = shapes_example(&with_full_rows, s, s->batch_size, &tensors);
    if (stc_dataset_describe(held_out).row_length > s->seq_len &&
        succeeds(stc_trainer_prepare(e->trainer, STC_EVALUATE, shorter)))
        given.held_out_length = s->seq_len;
    return stc_status_wrap(extend(outcome, &given), "%s", data_held_out_flag(s));
}
