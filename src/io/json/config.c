#include <stagecoach/config.h>
#include <stagecoach/file.h>

#include "base/memory.h"
#include "base/names.h"
#include "base/status.h"
#include "io/json/json.h"
#include "io/text/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct stc_config {
    stc_path name;
    json_t *object;
    stc_status status;
};

// Takes `object`.
static stc_status create(const char *name, json_t *object, stc_config **out_config) {
    stc_config *config = stc_allocate(1, sizeof *config);
    if (!config) {
        json_decref(object);
        return stc_out_of_memory();
    }
    snprintf(config->name.text, sizeof config->name.text, "%s", name);
    config->object = object;
    *out_config = config;
    return STC_OK;
}

stc_status stc_config_read(const char *path, stc_config **out_config) {
    json_t *object = NULL;
    *out_config = NULL;
    STC_TRY(stc_json_read(path, &object));
    return create(path, object, out_config);
}

stc_status stc_config_parse(const char *name, const char *json, stc_config **out_config) {
    json_t *object = NULL;
    *out_config = NULL;
    STC_TRY(stc_json_parse(name, json, strlen(json), &object));
    return create(name, object, out_config);
}

void stc_config_destroy(stc_config *config) {
    if (!config)
        return;
    json_decref(config->object);
    stc_status_free(config->status);
    stc_free(config);
}

stc_status stc_config_status(const stc_config *config) {
    return stc_status_copy(config->status);
}

stc_status stc_config_copy(const stc_config *config, stc_config **out_copy) {
    *out_copy = NULL;
    STC_TRY(stc_config_status(config));
    json_t *object = json_deep_copy(config->object);
    return object ? create(config->name.text, object, out_copy) : stc_out_of_memory();
}

// Where a key's path leads, or the value on its way that has no such parts.
typedef struct place {
    const json_t *value; // NULL for one that is missing or null
    char key[128];       // as far as it was followed
    bool blocked;
} place;

static place follow(const stc_config *config, const char *key) {
    place at = {.value = config->object};
    for (const char *step = key; at.value && *step;) {
        int length = (int)(json_object_get(at.value, step) ? strlen(step) : strcspn(step, "."));
        char name[sizeof at.key];
        char *end = NULL;
        snprintf(name, sizeof name, "%.*s", length, step);
        size_t index = strtoul(name, &end, 10);
        bool indexed = json_is_array(at.value) && !*end;
        at.blocked = !indexed && !json_is_object(at.value);
        if (at.blocked)
            break;
        at.value = indexed ? json_array_get(at.value, index) : json_object_get(at.value, name);
        at.value = json_is_null(at.value) ? NULL : at.value;
        snprintf(at.key, sizeof at.key, "%.*s", (int)(step - key) + length, key);
        step += length + (step[length] == '.');
    }
    return at;
}

static const json_t *find(const stc_config *config, const char *key) {
    place at = follow(config, key);
    return at.blocked ? NULL : at.value;
}

static const json_t *find_to_read(stc_config *config, const char *key) {
    place at = follow(config, key);
    if (at.blocked)
        stc_config_refuse(config, at.key, "it must hold \"%s\"", key + strlen(at.key) + 1);
    return at.blocked ? NULL : at.value;
}

bool stc_config_is_null(const stc_config *config, const char *key) {
    return json_is_null(json_object_get(config->object, key));
}

bool stc_config_has(const stc_config *config, const char *key) {
    const json_t *value = find(config, key);
    if (json_is_object(value) || json_is_array(value))
        return json_object_size(value) + json_array_size(value) > 0;
    return value != NULL;
}

stc_config_kind stc_config_kind_of(const stc_config *config, const char *key) {
    const json_t *value = find(config, key);
    return json_is_boolean(value)  ? STC_CONFIG_FLAG
           : json_is_number(value) ? STC_CONFIG_NUMBER
           : json_is_string(value) ? STC_CONFIG_STRING
           : json_is_array(value)  ? STC_CONFIG_ARRAY
           : json_is_object(value) ? STC_CONFIG_OBJECT
                                   : STC_CONFIG_NOTHING;
}

const char *stc_config_key(const stc_config *config, const char *key, int index) {
    json_t *object = (json_t *)find(config, key);
    void *at = json_object_iter(object);
    for (; at && index > 0; index--)
        at = json_object_iter_next(object, at);
    return json_object_iter_key(at);
}

void stc_config_refuse(stc_config *config, const char *key, const char *format, ...) {
    char json_text[80] = "";
    const char *value = "not given";
    if (find(config, key)) {
        size_t size = json_dumpb(find(config, key), json_text, sizeof json_text - 1,
                                 JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        value = size > 0 && size < sizeof json_text ? json_text : "set";
    }
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    stc_keep_first(&config->status, stc_fail(STC_INVALID, "%s: \"%s\" is %s, but %s",
                                             config->name.text, key, value, reason));
}

int64_t stc_config_size(stc_config *config, const char *key, int64_t fallback, int64_t most) {
    const json_t *value = find_to_read(config, key);
    double number = json_number_value(value); // 0 for anything but a number
    if (number >= 1 && number <= (double)most && number == floor(number))
        return (int64_t)number;
    if (value)
        stc_config_refuse(config, key, "it must be a whole number from 1 to %" PRId64 "%s", most,
                          json_is_string(value) ? ", without quotes" : "");
    return fallback;
}

double stc_config_number(stc_config *config, const char *key, double fallback) {
    const json_t *value = find_to_read(config, key);
    if (json_is_number(value))
        return json_number_value(value);
    if (value)
        stc_config_refuse(config, key, "it must be a number, without quotes");
    return fallback;
}

bool stc_config_flag(stc_config *config, const char *key, bool fallback) {
    const json_t *value = find_to_read(config, key);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (value)
        stc_config_refuse(config, key, "it must be true or false, without quotes");
    return fallback;
}

const char *stc_config_string(stc_config *config, const char *key, const char *fallback) {
    const json_t *value = find_to_read(config, key);
    if (json_is_string(value))
        return json_string_value(value);
    if (value)
        stc_config_refuse(config, key, "it must be a string");
    return fallback;
}

int stc_config_count(stc_config *config, const char *key) {
    const json_t *value = find_to_read(config, key);
    if (value && !json_is_array(value))
        stc_config_refuse(config, key, "it must be an array, as [1, 2]");
    return (int)json_array_size(value);
}

int32_t stc_config_token(const stc_config *config, const char *key, int index) {
    const json_t *value = find(config, key);
    if (index || json_is_array(value))
        value = json_array_get(value, (size_t)index);
    double id = json_is_number(value) ? json_number_value(value) : -1;
    return id >= 0 && id <= INT32_MAX ? (int32_t)id : -1;
}

// Takes `value`, which is NULL if there was no memory for it.
static stc_status set(stc_config *config, const char *key, json_t *value) {
    return json_object_set_new(config->object, key, value) ? stc_out_of_memory() : STC_OK;
}

static stc_status refuse_value(const stc_config *config, const char *key) {
    return stc_fail(STC_INVALID, "%s: cannot set \"%s\" to a value that is not JSON",
                    config->name.text, key);
}

void stc_config_set_number(stc_config *config, const char *key, double number) {
    stc_keep_first(&config->status, isfinite(number) ? set(config, key, json_real(number))
                                                     : refuse_value(config, key));
}

void stc_config_set_string(stc_config *config, const char *key, const char *text) {
    int64_t size = (int64_t)strlen(text);
    stc_keep_first(&config->status,
                   stc_utf8_valid_size(text, size) == size
                       ? set(config, key, json_string(text))
                       : stc_fail(STC_INVALID, "%s: cannot set \"%s\" to %s, which is not UTF-8",
                                  config->name.text, key, text));
}

// Takes `value`.
static stc_status append(stc_config *config, const char *key, json_t *value) {
    json_t *array = json_object_get(config->object, key);
    if (!json_is_array(array) && json_object_set_new(config->object, key, array = json_array()))
        array = NULL;
    return json_array_append_new(array, value) ? stc_out_of_memory() : STC_OK;
}

static void put(stc_config *config, const char *key, const char *json,
                stc_status (*store)(stc_config *config, const char *key, json_t *value)) {
    json_t *value = NULL;
    stc_status status = stc_json_load(json, strlen(json), JSON_DECODE_ANY, &value, NULL);
    if (!status)
        status = value ? store(config, key, value) : refuse_value(config, key);
    stc_keep_first(&config->status, status);
}

void stc_config_set(stc_config *config, const char *key, const char *json) {
    put(config, key, json, set);
}

void stc_config_append(stc_config *config, const char *key, const char *json) {
    put(config, key, json, append);
}

void stc_config_set_object(stc_config *config, const char *key, const stc_config *members) {
    stc_keep_first(&config->status, stc_config_status(members));
    stc_keep_first(&config->status, set(config, key, json_deep_copy(members->object)));
}

stc_status stc_config_write(const stc_config *config, const char *path) {
    STC_TRY(stc_config_status(config));
    return stc_json_write(path, config->object);
}

stc_status stc_config_print(const stc_config *config, FILE *stream) {
    size_t count = 0;
    const char **keys = stc_allocate((int64_t)json_object_size(config->object), sizeof *keys);
    if (!keys)
        return stc_out_of_memory();
    for (void *at = json_object_iter(config->object); at;
         at = json_object_iter_next(config->object, at))
        keys[count++] = json_object_iter_key(at);
    stc_sort_names(keys, (int64_t)count);
    bool failed = false;
    for (size_t index = 0; index < count && !failed; index++) {
        fprintf(stream, "%s = ", keys[index]);
        failed = json_dumpf(json_object_get(config->object, keys[index]), stream,
                            JSON_ENCODE_ANY | JSON_SORT_KEYS) != 0;
        fputc('\n', stream);
    }
    stc_free(keys);
    if (ferror(stream))
        return stc_fail(STC_IO_FAILED, "cannot print %s", config->name.text);
    return failed ? stc_out_of_memory() : STC_OK;
}
