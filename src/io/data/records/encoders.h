// The readers of each format of record. Each appends to an empty record.
#ifndef STC_IO_DATA_RECORDS_ENCODERS_H
#define STC_IO_DATA_RECORDS_ENCODERS_H

#include "io/data/records/record.h"

typedef stc_status stc_record_encoder(const stc_record_rules *rules, stc_members *members,
                                      stc_record *record);

STC_MUST_USE stc_record_encoder stc_encode_ids, stc_encode_text, stc_encode_completion,
    stc_encode_segments, stc_encode_chat, stc_encode_alpaca;

// Whether stc_encode_ids reads an array of numbers under this key.
bool stc_is_token_array_key(const char *key);

// Only the completion is scored, and an end-of-text token after it. Both are strings.
STC_MUST_USE stc_status stc_encode_pair(const stc_dataset_options *options, const json_t *prompt,
                                        const json_t *completion, stc_record *record);

// Lays out a list of turns under the record's system prompt. `key` names the list in errors.
STC_MUST_USE stc_status stc_encode_turns(const stc_record_rules *rules, stc_members *members,
                                         const char *key, const json_t *turns, stc_record *record);

// The record's system prompt, as a string that is not empty, or NULL.
STC_MUST_USE stc_status stc_take_system_prompt(stc_members *members, json_t **out_string);

#endif
