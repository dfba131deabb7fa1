// The members of a record, or of one of its turns, with a note of which have been read. Exports of
// tables give every record every key, so null counts as missing.
#ifndef STC_IO_DATA_RECORDS_MEMBERS_H
#define STC_IO_DATA_RECORDS_MEMBERS_H

#include "base/status.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { STC_MOST_IGNORED_KEYS = 32 };

typedef struct stc_members {
    json_t *object;
    uint64_t filter;      // a Bloom filter of its keys, since most that are asked for are missing
    const char *read[32]; // more keys than any format has
    int read_count;
} stc_members;

// The object may gain no keys afterwards.
stc_members stc_members_of(json_t *object);

// Each gives NULL for a key that is missing. Only the second counts it as read.
json_t *stc_member_peek(const stc_members *members, const char *key);
json_t *stc_member_take(stc_members *members, const char *key);

bool stc_member_was_read(const stc_members *members, const char *key);

// The first of these keys, which end with NULL, that is there, or else the first of them.
const char *stc_member_choose(const stc_members *members, const char *const *keys);

// Each takes a key, which must be there. An array must have items.
STC_MUST_USE stc_status stc_member_string(stc_members *members, const char *key,
                                          json_t **out_string);
STC_MUST_USE stc_status stc_member_array(stc_members *members, const char *key, json_t **out_array);

// Takes a key, which may be missing, for all that is nested in it.
STC_MUST_USE stc_status stc_member_whole(stc_members *members, const char *key, json_t **out_value);

// Takes those of these keys that are there, each of which says with 0 or 1 whether something is
// scored. With none, `*scored` stays as it is.
STC_MUST_USE stc_status stc_member_weight(stc_members *members, const char *const *keys,
                                          bool *scored);

// Refuses a key that was read and is repeated or holds half a character. Adds those that hold
// something and were not read to the object `ignored`, as "KEY", or as "KEY" of `owner`.
STC_MUST_USE stc_status stc_members_finish(const stc_members *members, const char *owner,
                                           json_t *ignored);

// Adds one such key.
STC_MUST_USE stc_status stc_ignore_key(json_t *ignored, const char *key, const char *owner);

// As "a string" or "missing".
const char *stc_value_kind(const json_t *value);

// The bytes of a string that a message quotes, which end with a whole character.
int stc_quoted_size(const json_t *string);

// Missing, null, or a string, an array or an object with nothing in it.
bool stc_value_is_empty(const json_t *value);

typedef enum stc_truth { STC_FALSE, STC_TRUE, STC_NEITHER } stc_truth;

// Of true and false, 1 and 0, and the strings that a spreadsheet makes of them.
stc_truth stc_value_truth(const json_t *value);

#endif
