#include "io/data/records/record.h"

#include <stagecoach/ops.h>

#include "io/data/formats/record.h"
#include "io/data/masking.h"
#include "io/data/records/columns.h"
#include "io/data/records/encoders.h"
#include "io/data/records/format.h"
#include "io/data/records/parser.h"
#include "io/tokenizer/tokenizer.h"

// ---- Rules ----

stc_status stc_record_rules_init(stc_record_rules *rules, const stc_dataset_options *options) {
    rules->options = options;
    if (options->format)
        rules->layout = stc_row_layout_of(options->format);
    if (!options->tokenizer)
        return STC_OK;
    rules->has_template = options->chat.template_name || options->tokenizer->chat_template;
    rules->why_no_chat = stc_chat_create(options->tokenizer, &options->chat, &rules->chat);
    return stc_status_code(rules->why_no_chat) == STC_OUT_OF_MEMORY ? stc_out_of_memory() : STC_OK;
}

void stc_record_rules_clear(stc_record_rules *rules) {
    stc_chat_destroy(rules->chat);
    stc_status_free(rules->why_no_chat);
}

// ---- Records ----

static stc_record_encoder *encoder_of(stc_builtin_format format) {
    switch (format) {
    case STC_IDS_FORMAT:
        return stc_encode_ids;
    case STC_CHAT_FORMAT:
        return stc_encode_chat;
    case STC_COMPLETION_FORMAT:
        return stc_encode_completion;
    case STC_ALPACA_FORMAT:
        return stc_encode_alpaca;
    case STC_SEGMENTS_FORMAT:
        return stc_encode_segments;
    default:
        return stc_encode_text;
    }
}

static stc_status apply_weight(stc_members *members, stc_encoded_record *record) {
    bool scored = true;
    STC_TRY(stc_member_weight(members, stc_record_weight_keys, &scored));
    for (int64_t at = 0; !scored && at < record->labels.count; at++)
        record->labels.ids[at] = STC_IGNORE;
    record->dynamic_masks &= scored;
    return STC_OK;
}

static stc_status encode_for_language_model(const stc_record_rules *rules, stc_raw_record raw,
                                            json_t *object, stc_encoded_record *record) {
    const stc_dataset_options *options = rules->options;
    stc_members members = stc_members_of(object);
    stc_builtin_format format = stc_builtin_format_of(&members, options->masked);
    STC_TRY(stc_suggest_task(stc_check_record_keys(&members, format, options->masked), options,
                             object, raw.object != NULL));
    STC_TRY(encoder_of(format)(rules, &members, record));
    STC_TRY(apply_weight(&members, record));
    STC_TRY(stc_members_finish(&members, NULL, record->ignored));
    if (record->dynamic_masks)
        STC_TRY(stc_masking_check(options));
    STC_TRY(stc_check_vocabulary(options, record->ids.ids, record->ids.count));
    return stc_tokens_append(&record->ends, &(int32_t){(int32_t)record->ids.count}, 1);
}

static stc_status encode_keys(const stc_record_rules *rules, stc_raw_record raw, json_t *object,
                              stc_encoded_record *record) {
    if (rules->visitor)
        return stc_show_to_visitor(rules, raw, object, record);
    return rules->options->format ? stc_encode_in_format(rules, raw, object, record)
                                  : encode_for_language_model(rules, raw, object, record);
}

static stc_status encode_object(const stc_record_rules *rules, stc_raw_record raw, json_t *object,
                                stc_encoded_record *record) {
    const stc_dataset_options *options = rules->options;
    if (!options->columns || (rules->visitor && rules->visitor->sees_columns))
        return encode_keys(rules, raw, object, record);
    json_t *mapped = NULL;
    STC_TRY(stc_columns_apply(options, object, &mapped));
    stc_status status =
        rules->visitor || options->format
            ? STC_OK
            : stc_columns_drop_other_formats(options, object, mapped, record->ignored);
    if (!status)
        status = encode_keys(rules, raw, mapped, record);
    if (stc_status_code(status) == STC_INVALID &&
        !stc_keys_suit_format(options, mapped, raw.object != NULL))
        status = stc_blame_columns(status, options, object, mapped);
    json_decref(mapped);
    return status;
}

stc_status stc_record_encode(const stc_record_rules *rules, stc_raw_record raw,
                             stc_encoded_record *record) {
    record->ids.count = record->labels.count = record->ends.count = 0;
    record->dynamic_masks = record->has_lengths = record->is_overlong = false;
    record->targets = 0;
    for (int index = 0; index < rules->layout.tensor_count; index++)
        record->tensors[index].count = 0;
    if (!record->ignored)
        record->ignored = json_object();
    if (!record->ignored)
        return stc_out_of_memory();
    if (raw.object)
        return encode_object(rules, raw, raw.object, record);
    json_t *object = NULL;
    STC_TRY(stc_parse_record(raw, &object));
    stc_status status = encode_object(rules, raw, object, record);
    json_decref(object);
    return status;
}

void stc_encoded_record_clear(stc_encoded_record *record) {
    stc_tokens_clear(&record->ids);
    stc_tokens_clear(&record->labels);
    stc_tokens_clear(&record->ends);
    for (int index = 0; index < STC_COUNT(record->tensors); index++)
        stc_tokens_clear(&record->tensors[index]);
    json_decref(record->ignored);
}
