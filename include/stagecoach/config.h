// A model's config.json. Like a graph, a config keeps its first error, so an architecture reads
// all its keys and checks once. Errors name the file, the key and its value.
//
// A key that is read may be a path through objects and arrays, as "rope_parameters.rope_theta" or
// "layer_types.3". A step through anything else is the config's error. The last key of a path may
// have dots of its own.
#ifndef STAGECOACH_CONFIG_H
#define STAGECOACH_CONFIG_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_config stc_config;

STC_MUST_USE stc_status stc_config_read(const char *path, stc_config **out_config);

// `name` stands for the file in errors.
STC_MUST_USE stc_status stc_config_parse(const char *name, const char *json,
                                         stc_config **out_config);
void stc_config_destroy(stc_config *config);

// A copy of the config's first error, or success.
STC_MUST_USE stc_status stc_config_status(const stc_config *config);

// Whether a key is there, and neither null nor an empty object or array.
bool stc_config_has(const stc_config *config, const char *key);

// Whether a key of the top level is there and is null, which to transformers is not the default.
bool stc_config_is_null(const stc_config *config, const char *key);

typedef enum stc_config_kind {
    STC_CONFIG_NOTHING, // the key is missing or null
    STC_CONFIG_FLAG,
    STC_CONFIG_NUMBER,
    STC_CONFIG_STRING,
    STC_CONFIG_ARRAY,
    STC_CONFIG_OBJECT,
} stc_config_kind;

stc_config_kind stc_config_kind_of(const stc_config *config, const char *key);

// One of the keys of the object at `key`, or with "" of the top level. NULL past the last.
const char *stc_config_key(const stc_config *config, const char *key, int index);

// Each gives `fallback` for a key that is missing or null, and for a bad value, which becomes the
// config's error. A size is a whole number from 1 to `most`. A string lives until its key is set.
int64_t stc_config_size(stc_config *config, const char *key, int64_t fallback, int64_t most);
double stc_config_number(stc_config *config, const char *key, double fallback);
bool stc_config_flag(stc_config *config, const char *key, bool fallback);
const char *stc_config_string(stc_config *config, const char *key, const char *fallback);

// The length of an array: 0 for a key that is missing or null, and for a bad value.
int stc_config_count(stc_config *config, const char *key);

// One of the token ids of a key that holds an id or an array of them, as "eos_token_id" does. It is
// -1 past the last and for anything else, which is no error.
int32_t stc_config_token(const stc_config *config, const char *key, int index);

// Sets the config's error, unless it has one, to: FILE: "KEY" is VALUE, but <the formatted text>.
void stc_config_refuse(stc_config *config, const char *key, const char *format, ...) STC_PRINTF(3);

// Set a key of the top level to a finite number, to UTF-8 text, or to any value spelled as JSON.
void stc_config_set_number(stc_config *config, const char *key, double number);
void stc_config_set_string(stc_config *config, const char *key, const char *text);
void stc_config_set(stc_config *config, const char *key, const char *json);

// Adds a value, spelled as JSON, to the array at a key of the top level, or starts one there.
void stc_config_append(stc_config *config, const char *key, const char *json);

// Sets a key of the top level to an object with the keys of `members`, and takes on its error.
void stc_config_set_object(stc_config *config, const char *key, const stc_config *members);

// A config of its own with the same keys, for the caller to destroy.
STC_MUST_USE stc_status stc_config_copy(const stc_config *config, stc_config **out_copy);

// Writes every key, also those that nobody asked for.
STC_MUST_USE stc_status stc_config_write(const stc_config *config, const char *path);

// Prints a line of "key = value" for each key, in the order of their names.
STC_MUST_USE stc_status stc_config_print(const stc_config *config, FILE *stream);

STC_END_DECLARATIONS

#endif
