// Direct preference optimization (Rafailov et al., 2023). A row is a pair: the prompt with the
// chosen reply, and then the prompt with the rejected one, as two documents.
//
//     score  = log p(chosen) - log p(rejected)
//     margin = beta * (score - the reference's score)
//     loss   = -log sigmoid(margin)
#include "tasks/tasks.h"

#include <stagecoach/dpo.h>

#include <math.h>

#define SIDES "sides" // i32[rows, T]: which reply a token goes with
#define PAIRS "pairs" // i32[rows]: STC_IGNORE for a row that does not count

enum { CHOSEN, REJECTED, BOTH };

// ---- Records ----

// Gives whether any of the reply is left to score. A lone token is an input with no target.
static bool append_side(stc_record *record, int side, stc_labelled_ids text) {
    int64_t targets = stc_record_fit(record, STC_INPUT_IDS, text.count ? text.count - 1 : 0);
    int64_t inputs = targets ? targets : 1;
    stc_record_append(record, STC_INPUT_IDS, text.ids, text.count ? inputs : 0);
    stc_record_repeat(record, STC_INPUT_IDS, 0, !text.count);
    stc_record_append(record, STC_TARGETS, text.labels + (targets > 0), targets);
    stc_record_repeat(record, STC_TARGETS, STC_IGNORE, inputs - targets);
    stc_record_repeat(record, SIDES, side, inputs);
    stc_record_end_document(record);
    return targets && text.labels[targets] != STC_IGNORE;
}

// Texts that begin with their prompt need no key for it, so one under another name would be lost.
static void refuse_misnamed_prompt(stc_record *record) {
    static const char *const keys[] = {"question", "instruction", "input", "query"};
    if (stc_record_has(record, "prompt") || stc_record_kind_of(record, "chosen") != STC_KEY_TEXT)
        return;
    for (int index = 0; index < STC_COUNT(keys); index++)
        if (stc_record_has(record, keys[index]))
            stc_record_refuse(record,
                              "the record has \"%s\" and no \"prompt\"; if that is its prompt, "
                              "say so with %s prompt=%s, and otherwise drop it with %s=",
                              keys[index], stc_record_columns_name(record), keys[index],
                              keys[index]);
}

static void encode(stc_record *record, const void *context) {
    (void)context;
    refuse_misnamed_prompt(record);
    stc_labelled_ids replies[BOTH];
    stc_record_two_replies(record, "prompt", "chosen", "rejected", replies);
    bool is_scored = false;
    for (int side = 0; side < BOTH; side++)
        is_scored |= append_side(record, side, replies[side]);
    stc_record_set(record, PAIRS, is_scored ? 0 : STC_IGNORE);
}

static uint64_t digest(const void *context) {
    (void)context;
    return 0;
}

static const stc_record_format format = {
    .keys = {{"chosen", "rejected"}},
    .tensors = {{STC_INPUT_IDS, STC_I32, .lengths = STC_LENGTHS},
                {STC_TARGETS, STC_I32, STC_LENGTHS, STC_IGNORE, .is_target = true},
                {SIDES, STC_I32, .lengths = STC_LENGTHS},
                {PAIRS, STC_I32, .padding = STC_IGNORE, .is_target = true},
                {STC_REFERENCE_SCORES, STC_F32, .is_computed = true}},
    .documents = BOTH,
    .encode = encode,
    .digest = digest,
};

// ---- The head ----

typedef struct head_layer {
    stc_backbone backbone;
    stc_language_head head;
    double beta;
} head_layer;

// From each token's loss (B, T) to each pair's score (B). A scatter adds in order, so no bit of a
// score depends on how much padding follows.
static stc_value score_pairs(stc_graph *g, stc_value losses) {
    stc_value zeros = stc_fill(g, STC_TYPE(STC_F32, stc_value_type(g, losses).shape[0], BOTH), 0);
    stc_value sums = stc_scatter_add(g, zeros, 1, stc_batch_input(g, SIDES), losses);
    stc_value scores =
        stc_subtract(g, stc_slice(g, sums, 1, REJECTED, 1), stc_slice(g, sums, 1, CHOSEN, 1));
    return stc_reshape(g, scores, STC_TYPE(STC_F32, -1));
}

static stc_value sum_pairs(stc_graph *g, stc_value x) {
    stc_value pairs = stc_batch_input(g, PAIRS);
    stc_value counts = stc_not_equal(g, pairs, stc_scalar_like(g, pairs, STC_IGNORE));
    return stc_sum(g, stc_where(g, counts, x, stc_scalar_like(g, x, 0)));
}

static void head_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head_layer *layer = data;
    if (!isfinite(layer->beta) || layer->beta < 0)
        stc_graph_fail(g, "beta is %g, but must be a finite number above 0", layer->beta);
    stc_value h = stc_hidden_states(g, &layer->backbone, tuple);
    stc_value scores =
        score_pairs(g, stc_token_losses(g, &layer->head, h, stc_batch_input(g, STC_TARGETS)));
    *tuple = (stc_tuple){1, {scores}};
    if (stc_graph_mode(g) == STC_PREDICT)
        return;

    stc_value reference = stc_raw_batch_input(g, STC_REFERENCE_SCORES);
    stc_value margins = stc_scale(g, stc_subtract(g, scores, reference), layer->beta);
    stc_value losses = stc_negate(g, stc_log_sigmoid(g, margins));
    stc_value wins = stc_cast(g, stc_greater(g, margins, stc_scalar_like(g, margins, 0)), STC_F32);
    stc_add_loss(g, "dpo", sum_pairs(g, losses), STC_PER_TARGET, PAIRS);
    stc_add_metric(g, "margin", sum_pairs(g, margins), STC_PER_TARGET, PAIRS);
    stc_add_metric(g, "accuracy", sum_pairs(g, wins), STC_PER_TARGET, PAIRS);
}

static void add_head(stc_language_model *language_model) {
    const stc_dpo_options *options = language_model->task_options;
    head_layer layer = {language_model->backbone, stc_add_language_head(language_model),
                        options && options->beta != 0 ? options->beta : 0.1};
    stc_model_add_layer(language_model->model, head_forward, &layer, sizeof layer, "head");
}

const stc_task stc_dpo_task = {
    .name = "dpo",
    .backbones = STC_DECODER_ONLY,
    .peft_task_type = "CAUSAL_LM",
    .format = &format,
    .unit = "pair",
    .without_dropout = true,
    .fine_tuning_rate = 1e-6,
    .adapter_rate = 1e-5,
    .add_head = add_head,
};
