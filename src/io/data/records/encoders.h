// The readers of each format of record. Each appends to an empty record.
#ifndef STC_IO_DATA_RECORDS_ENCODERS_H
#define STC_IO_DATA_RECORDS_ENCODERS_H

#include "io/data/records/record.h"

typedef stc_status stc_record_encoder(const stc_record_rules *rules, stc_members *members,
                                      stc_encoded_record *record);

STC_MUST_USE stc_record_encoder stc_encode_ids, stc_encode_text, stc_encode_completion,
    stc_encode_segments, stc_encode_chat, stc_encode_alpaca;

// Whether stc_encode_ids reads an array of numbers under this key.
bool stc_is_token_array_key(const char *key);

// Reads a whole number from 0 to `most`, and for a label STC_IGNORE too.
STC_MUST_USE stc_status stc_read_token_number(const json_t *array, const char *key, size_t at,
                                              int32_t most, bool is_label, int32_t *out_number);

// Gives empty `ids` a text's tokens in their frame.
STC_MUST_USE stc_status stc_start_with_text(const stc_dataset_options *options, const char *text,
                                            int64_t size, stc_tokens *ids);

// All of the string is scored, and for a causal model an end-of-text token after it.
STC_MUST_USE stc_status stc_encode_whole_text(const stc_dataset_options *options,
                                              const json_t *text, stc_encoded_record *record);

// Only the completion is scored, and an end-of-text token after it. Both are strings.
STC_MUST_USE stc_status stc_encode_pair(const stc_dataset_options *options, const json_t *prompt,
                                        const json_t *completion, stc_encoded_record *record);

typedef struct stc_turns {
    const char *key;    // names the list in errors
    const json_t *list; // NULL for none
} stc_turns;

// Lays out both under the record's system prompt. No turn of the prompt is scored.
STC_MUST_USE stc_status stc_encode_turns(const stc_record_rules *rules, stc_members *members,
                                         stc_turns prompt, stc_turns rest,
                                         stc_encoded_record *record);

// As stc_record_chat_prompt. The record gets no labels.
STC_MUST_USE stc_status stc_encode_chat_prompt(const stc_record_rules *rules, stc_members *members,
                                               stc_turns turns, stc_encoded_record *record);

// The tokens of a prompt alone, and of it with each of two replies.
typedef struct stc_two_replies {
    stc_tokens prompt, wholes[2];
} stc_two_replies;

// The prompt alone ends by opening the assistant's turn. With no list, it is the turns that the
// replies share.
STC_MUST_USE stc_status stc_encode_two_chats(const stc_record_rules *rules, stc_members *members,
                                             stc_turns prompt, const stc_turns replies[2],
                                             stc_encoded_record *record, stc_two_replies *out_ids);

// The record's system prompt, as a string that is not empty, or NULL.
STC_MUST_USE stc_status stc_take_system_prompt(stc_members *members, json_t **out_string);

#endif
