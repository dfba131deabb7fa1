// The fields of a tokenizer's JSON objects. Errors name the key; callers add the file and the part.
#ifndef STC_IO_TOKENIZER_FIELDS_H
#define STC_IO_TOKENIZER_FIELDS_H

#include <stagecoach/status.h>

#include <jansson.h>
#include <stdbool.h>

// NULL for a key that is missing or null, or if `object` is none.
json_t *stc_field(const json_t *object, const char *key);

// Each leaves `*value` as it is if the key is missing or null.
STC_MUST_USE stc_status stc_field_flag(const json_t *object, const char *key, bool *value);
STC_MUST_USE stc_status stc_field_string(const json_t *object, const char *key, const char **value);
STC_MUST_USE stc_status stc_field_list(const json_t *object, const char *key, json_t **value);

// Whether `value` is a number that can be a token's id.
bool stc_is_id(const json_t *value);

// One "type" of normalizer, pre-tokenizer, post-processor or decoder. A list ends in zeros.
typedef struct stc_tokenizer stc_tokenizer;
typedef struct stc_component {
    const char *type;
    stc_status (*load)(stc_tokenizer *tokenizer, const json_t *object);
} stc_component;

// Loads `object`, which may be NULL, as the one of `known` that has its type. A "Sequence" has its
// members under `sequence_key`, or is refused if that is NULL.
STC_MUST_USE stc_status stc_component_load(stc_tokenizer *tokenizer, const json_t *object,
                                           const stc_component *known, const char *sequence_key);

#endif
