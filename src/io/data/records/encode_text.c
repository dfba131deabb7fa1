// Records of plain text: "text", "prompt" with "completion", and Axolotl's "segments".
#include "io/data/records/encoders.h"

#include <stagecoach/ops.h>

#include "io/text/buffer.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>

// Gives a label to each id that has none yet.
static stc_status label_the_rest(stc_encoded_record *record, bool scored) {
    stc_tokens *labels = &record->labels;
    STC_TRY(stc_tokens_reserve(labels, record->ids.count - labels->count));
    for (; labels->count < record->ids.count; labels->count++)
        labels->ids[labels->count] = scored ? record->ids.ids[labels->count] : STC_IGNORE;
    return STC_OK;
}

static stc_status append_bare(const stc_dataset_options *options, const json_t *text,
                              stc_tokens *ids) {
    STC_TRY(stc_need_tokenizer(options, "text"));
    return stc_tokenizer_encode(options->tokenizer, json_string_value(text),
                                (int64_t)json_string_length(text), STC_BARE, ids);
}

static bool comes_twice(const int32_t *ids, int count) {
    return memcmp(ids, ids + count, (size_t)count * sizeof *ids) == 0;
}

// A text that a template wrote, or that was decoded, spells out the frame itself.
stc_status stc_start_with_text(const stc_dataset_options *options, const char *text, int64_t size,
                               stc_tokens *ids) {
    STC_TRY(stc_need_tokenizer(options, "text"));
    STC_TRY(stc_tokenizer_encode(options->tokenizer, text, size, STC_FRAMED, ids));
    stc_token_frame frame = stc_tokenizer_frame(options->tokenizer);
    int before = frame.before_count, after = frame.after_count;
    if (before && ids->count >= 2 * before + after && comes_twice(ids->ids, before)) {
        ids->count -= before;
        memmove(ids->ids, ids->ids + before, (size_t)ids->count * sizeof *ids->ids);
    }
    if (after && ids->count >= before + 2 * after &&
        comes_twice(ids->ids + ids->count - 2L * after, after))
        ids->count -= after;
    return STC_OK;
}

static stc_status start_with_string(const stc_dataset_options *options, const json_t *text,
                                    stc_tokens *ids) {
    return stc_start_with_text(options, json_string_value(text), (int64_t)json_string_length(text),
                               ids);
}

// Appends the end-of-text token, unless the tokens from `start` on already end with it.
static stc_status close_text(const stc_dataset_options *options, int64_t start, stc_tokens *ids) {
    int32_t end = stc_tokenizer_role(options->tokenizer, STC_TOKEN_END);
    if (end == STC_NO_TOKEN || (ids->count > start && ids->ids[ids->count - 1] == end))
        return STC_OK;
    return stc_tokens_append(ids, &end, 1);
}

stc_status stc_encode_whole_text(const stc_dataset_options *options, const json_t *text,
                                 stc_encoded_record *record) {
    STC_TRY(start_with_string(options, text, &record->ids));
    record->dynamic_masks = options->masked;
    if (!options->masked)
        STC_TRY(close_text(options, 0, &record->ids));
    return label_the_rest(record, true);
}

stc_status stc_encode_text(const stc_record_rules *rules, stc_members *members,
                           stc_encoded_record *record) {
    json_t *text = NULL;
    STC_TRY(stc_member_string(members, "text", &text));
    return stc_encode_whole_text(rules->options, text, record);
}

// The two are tokenized apart, as the prompt will be when the model is used.
stc_status stc_encode_pair(const stc_dataset_options *options, const json_t *prompt,
                           const json_t *completion, stc_encoded_record *record) {
    STC_TRY(start_with_string(options, prompt, &record->ids));
    record->ids.count -= stc_tokenizer_frame(options->tokenizer).after_count;
    STC_TRY(label_the_rest(record, false));
    stc_text_pair pair = {json_string_value(prompt), (int64_t)json_string_length(prompt),
                          json_string_value(completion), (int64_t)json_string_length(completion)};
    STC_TRY(stc_tokenizer_encode_continuation(options->tokenizer, pair, &record->ids));
    STC_TRY(close_text(options, record->labels.count, &record->ids));
    return label_the_rest(record, true);
}

stc_status stc_encode_completion(const stc_record_rules *rules, stc_members *members,
                                 stc_encoded_record *record) {
    json_t *prompt = NULL, *completion = NULL;
    STC_TRY(stc_member_string(members, "prompt", &prompt));
    STC_TRY(stc_member_string(members, "completion", &completion));
    return stc_encode_pair(rules->options, prompt, completion, record);
}

static stc_status append_segment(const stc_dataset_options *options, json_t *segment,
                                 stc_encoded_record *record) {
    stc_members members = stc_members_of(segment);
    STC_REQUIRE(stc_member_peek(&members, "label"),
                "it needs \"text\", and a \"label\" that says whether that is scored");
    bool scored = false;
    json_t *text = NULL;
    STC_TRY(stc_member_weight(&members, (const char *const[]){"label", NULL}, &scored));
    STC_TRY(stc_member_string(&members, "text", &text));
    STC_TRY(append_bare(options, text, &record->ids));
    STC_TRY(label_the_rest(record, scored));
    return stc_members_finish(&members, "a segment", record->ignored);
}

// The format is for those who place every token themselves, so nothing is added.
stc_status stc_encode_segments(const stc_record_rules *rules, stc_members *members,
                               stc_encoded_record *record) {
    json_t *segments = NULL;
    STC_TRY(stc_member_array(members, "segments", &segments));
    for (size_t at = 0; at < json_array_size(segments); at++)
        STC_TRY(
            stc_status_wrap(append_segment(rules->options, json_array_get(segments, at), record),
                            "\"segments\"[%zu]", at));
    return STC_OK;
}
