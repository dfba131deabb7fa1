// An encoder reads a record's source, and a decoder learns its target. A row is a causal model's,
// with the labels shifted right behind the start token, and has the source beside it.
#include "tasks/tasks.h"

#include <stagecoach/dataset.h>

#include <inttypes.h>
#include <string.h>

static int32_t decoder_input(const stc_language_model *lm, stc_ids labels, int64_t at) {
    if (at == 0)
        return lm->start_token;
    return labels.ids[at - 1] == STC_IGNORE ? lm->padding_token : labels.ids[at - 1];
}

// ---- Texts ----

// A text that is too long loses its end, but not its frame.
static stc_ids read_text(stc_record *record, const char *key, const char *tensor, int64_t spare) {
    stc_ids text = stc_record_tokens(record, key, STC_FRAMED);
    int64_t kept = stc_record_fit(record, tensor, text.count + spare) - spare;
    if (kept < 0 || kept >= text.count)
        return text;
    int64_t frame = stc_tokenizer_frame(stc_record_tokenizer(record)).after_count;
    frame = frame < kept ? frame : kept;
    memmove(text.ids + kept - frame, text.ids + text.count - frame,
            (size_t)frame * sizeof *text.ids);
    return (stc_ids){text.ids, kept};
}

// T5's tokenizers end a text themselves. With any other, the model could not learn to stop.
static int32_t missing_end(stc_record *record) {
    const stc_tokenizer *tokenizer = stc_record_tokenizer(record);
    return tokenizer && !stc_tokenizer_frame(tokenizer).after_count
               ? stc_tokenizer_role(tokenizer, STC_TOKEN_END)
               : STC_NO_TOKEN;
}

// ---- Tokens ----

// Padding may lie at either end. Leaving out any other token would change the distances.
static stc_ids read_source(stc_record *record) {
    const char *key = "attention_mask";
    stc_ids source = stc_record_ids(record, "input_ids");
    if (!stc_record_has(record, key))
        return source;
    int64_t count = 0, first = 0;
    const double *mask = stc_record_numbers(record, key, &count);
    if (count != source.count) {
        stc_record_refuse(record,
                          "\"%s\" has %" PRId64 " numbers, but must line up with the %" PRId64
                          " of \"input_ids\"",
                          key, count, source.count);
        return source;
    }
    while (count && mask[count - 1] == 0)
        count--;
    while (first < count && mask[first] == 0)
        first++;
    for (int64_t at = first; at < count; at++)
        if (mask[at] != 1)
            stc_record_refuse(record,
                              "\"%s\"[%" PRId64
                              "] is %g, but must be 1, or 0 for padding at either "
                              "end; a row holds one source",
                              key, at, mask[at]);
    return (stc_ids){source.ids + first, count - first};
}

// A collator writes them, and they are taken only if they say nothing new.
static void check_decoder_inputs(stc_record *record, const stc_language_model *lm, stc_ids labels) {
    const char *key = "decoder_input_ids";
    stc_ids given = stc_record_ids(record, key);
    for (int64_t at = 0; at < labels.count; at++)
        if (at >= given.count || given.ids[at] != decoder_input(lm, labels, at))
            stc_record_refuse(record,
                              "\"%s\"[%" PRId64 "] must be %d, as \"labels\" are when shifted "
                              "right; remove the key to go on so",
                              key, at, decoder_input(lm, labels, at));
}

static stc_ids read_labels(stc_record *record, const stc_language_model *lm) {
    stc_ids labels = stc_record_labels(record, "labels");
    while (labels.count && labels.ids[labels.count - 1] == STC_IGNORE)
        labels.count--;
    if (stc_record_has(record, "decoder_input_ids"))
        check_decoder_inputs(record, lm, labels);
    return labels;
}

// ---- The row ----

static void encode(stc_record *record, const void *context) {
    const stc_language_model *lm = context;
    bool is_text = !stc_record_has(record, "input_ids") || !stc_record_has(record, "labels");
    int32_t end = is_text ? missing_end(record) : STC_NO_TOKEN;
    stc_ids source = is_text ? read_text(record, "prompt", STC_SOURCE_IDS, 0) : read_source(record);
    stc_ids labels = is_text ? read_text(record, "completion", STC_TARGETS, end != STC_NO_TOKEN)
                             : read_labels(record, lm);
    if (!source.count)
        stc_record_refuse(record, "\"%s\" has no tokens, which leaves the encoder nothing to read",
                          is_text ? "prompt" : "input_ids");
    stc_record_append(record, STC_SOURCE_IDS, source.ids, source.count);
    for (int64_t at = 0; at < labels.count + (end != STC_NO_TOKEN); at++) {
        stc_record_repeat(record, STC_INPUT_IDS, decoder_input(lm, labels, at), 1);
        stc_record_repeat(record, STC_TARGETS, at < labels.count ? labels.ids[at] : end, 1);
    }
}

static uint64_t digest(const void *context) {
    const stc_language_model *lm = context;
    return (uint64_t)lm->start_token << 32 | (uint32_t)lm->padding_token;
}

static const stc_record_format format = {
    .keys = {{"prompt", "completion"}, {"input_ids", "labels"}},
    .tensors = {{STC_INPUT_IDS, STC_I32, .lengths = STC_LENGTHS},
                {STC_TARGETS, STC_I32, STC_LENGTHS, .padding = STC_IGNORE, .is_target = true},
                {STC_SOURCE_IDS, STC_I32, .lengths = STC_SOURCE_LENGTHS}},
    .encode = encode,
    .digest = digest,
};

const stc_task stc_seq2seq_task = {
    .name = "seq2seq",
    .backbones = STC_ENCODER_DECODER,
    .peft_task_type = "SEQ_2_SEQ_LM",
    .format = &format,
    .add_head = stc_add_language_modeling_head,
};
