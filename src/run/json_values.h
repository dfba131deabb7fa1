// JSON that is valid whatever it holds. Each value is NULL if there is no memory, which json_pack
// and json_object_set_new pass on as their own failure.
#ifndef STC_RUN_JSON_VALUES_H
#define STC_RUN_JSON_VALUES_H

#include <stagecoach/status.h>

#include <jansson.h>

json_t *stc_json_from_bytes(const char *text); // U+FFFD for what is not UTF-8; null for NULL
json_t *stc_json_from_number(double number);   // null for an infinity or a NaN
json_t *stc_json_from_count(int64_t count);    // null for a negative one

// The text's value, or NULL if it is not JSON.
STC_MUST_USE stc_status stc_json_parse_if_valid(const char *text, size_t size, json_t **out_value);

// The file's value, or NULL if it is missing or holds no JSON.
STC_MUST_USE stc_status stc_json_read_if_valid(const char *path, json_t **out_value);

// Adds the members of the object that a callback gives, which may be NULL. `what` names it.
STC_MUST_USE stc_status stc_json_add_members(json_t *object, const char *text, const char *what);

// The text, for stc_free.
STC_MUST_USE stc_status stc_json_to_text(const json_t *value, size_t flags, char **out_text);

#endif
