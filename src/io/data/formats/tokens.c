// A record's keys as tokens: lists of ids, texts, and a prompt with its reply.
#include <stagecoach/ops.h>

#include "io/data/formats/record.h"
#include "io/data/records/encoders.h"
#include "io/data/records/format.h"

#include <string.h>

// Gives a copy that outlasts the scratch.
static stc_ids keep(stc_record *record, const stc_tokens *tokens) {
    int32_t *ids = stc_record_allocate(record, tokens->count, sizeof *ids);
    if (!ids || !tokens->count)
        return (stc_ids){record->nothing, 0};
    return (stc_ids){memcpy(ids, tokens->ids, (size_t)tokens->count * sizeof *ids), tokens->count};
}

static stc_tokens *empty_scratch(stc_record *record) {
    record->encoded->ids.count = record->encoded->labels.count = 0;
    return &record->encoded->ids;
}

static stc_ids keep_checked(stc_record *record, const stc_tokens *tokens) {
    stc_record_check(record,
                     stc_check_vocabulary(record->rules->options, tokens->ids, tokens->count));
    return keep(record, tokens);
}

// ---- Lists ----

static stc_status append_ids(const stc_dataset_options *options, const json_t *list,
                             const char *key, bool are_labels, stc_tokens *ids) {
    for (size_t at = 0; at < json_array_size(list); at++) {
        int32_t id = 0;
        STC_TRY(stc_read_token_number(list, key, at, INT32_MAX, are_labels, &id));
        if (id != STC_IGNORE)
            STC_TRY(stc_status_wrap(stc_check_vocabulary(options, &id, 1), "\"%s\"[%zu]", key, at));
        STC_TRY(stc_tokens_append(ids, &id, 1));
    }
    return STC_OK;
}

static stc_ids read_ids(stc_record *record, const char *key, bool are_labels) {
    stc_tokens *ids = empty_scratch(record);
    const json_t *list = stc_record_take_list(record, key);
    stc_record_check(record, append_ids(record->rules->options, list, key, are_labels, ids));
    return keep(record, ids);
}

stc_ids stc_record_ids(stc_record *record, const char *key) {
    return read_ids(record, key, false);
}

stc_ids stc_record_labels(stc_record *record, const char *key) {
    return read_ids(record, key, true);
}

// ---- Texts ----

const stc_tokenizer *stc_record_tokenizer(stc_record *record) {
    stc_record_check(record, stc_need_tokenizer(record->rules->options, "text"));
    return record->rules->options->tokenizer;
}

stc_ids stc_record_tokenize(stc_record *record, const char *text, int64_t size,
                            stc_framing framing) {
    const stc_tokenizer *tokenizer = stc_record_tokenizer(record);
    stc_tokens *ids = empty_scratch(record);
    if (!record->status)
        record->status = framing == STC_FRAMED
                             ? stc_start_with_text(record->rules->options, text, size, ids)
                             : stc_tokenizer_encode(tokenizer, text, size, framing, ids);
    return keep_checked(record, ids);
}

stc_ids stc_record_tokens(stc_record *record, const char *key, stc_framing framing) {
    const json_t *text = stc_record_take_string(record, key);
    return stc_record_tokenize(record, json_string_value(text), (int64_t)json_string_length(text),
                               framing);
}

// ---- Replies ----

static void encode_texts(stc_record *record, const char *prompt_key, const char *reply_key) {
    const stc_dataset_options *options = record->rules->options;
    const json_t *prompt = prompt_key ? stc_record_take_string(record, prompt_key) : NULL;
    const json_t *reply = stc_record_take_string(record, reply_key);
    record->replies |= prompt_key ? STC_COMPLETION_FORMAT : STC_TEXT_FORMAT;
    if (!record->status)
        record->status = prompt ? stc_encode_pair(options, prompt, reply, record->encoded)
                                : stc_encode_whole_text(options, reply, record->encoded);
}

static void encode_turns(stc_record *record, const char *prompt_key, const char *reply_key) {
    stc_turns prompt = {prompt_key, prompt_key ? stc_record_take_list(record, prompt_key) : NULL};
    stc_turns reply = {reply_key, stc_record_take_list(record, reply_key)};
    record->replies |= STC_CHAT_FORMAT;
    if (!record->status)
        record->status =
            stc_encode_turns(record->rules, &record->members, prompt, reply, record->encoded);
}

stc_ids stc_record_chat_prompt(stc_record *record, const char *key) {
    stc_tokens *scratch = empty_scratch(record);
    stc_turns turns = {key, stc_record_take_list(record, key)};
    record->replies |= STC_CHAT_FORMAT;
    if (!record->status)
        record->status =
            stc_encode_chat_prompt(record->rules, &record->members, turns, record->encoded);
    return keep_checked(record, scratch);
}

stc_labelled_ids stc_record_reply(stc_record *record, const char *prompt_key,
                                  const char *reply_key) {
    stc_tokens *scratch = empty_scratch(record);
    stc_key_kind reply = stc_record_kind_of(record, reply_key);
    stc_key_kind prompt = prompt_key ? stc_record_kind_of(record, prompt_key) : reply;
    if ((prompt == STC_KEY_LIST && reply == STC_KEY_TEXT) ||
        (prompt == STC_KEY_TEXT && reply == STC_KEY_LIST))
        stc_record_refuse(record,
                          "one of \"%s\" and \"%s\" is a text, and the other a list of turns; "
                          "make them alike",
                          prompt_key, reply_key);
    if (prompt == STC_KEY_LIST || reply == STC_KEY_LIST)
        encode_turns(record, prompt_key, reply_key);
    else
        encode_texts(record, prompt_key, reply_key);
    stc_ids ids = keep_checked(record, scratch), labels = keep(record, &record->encoded->labels);
    return (stc_labelled_ids){ids.ids, labels.ids, labels.count};
}
