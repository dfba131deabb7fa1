// Options' values as JSON, and from there as words again.
#include "cli/options/device.h"
#include "cli/options/values.h"
#include "cli/output/escape.h"
#include "cli/output/results.h"

#include <stdio.h>
#include <string.h>

// ---- To JSON ----

json_t *value_of_word(const char *word) {
    return word ? json_string(escape_stray_bytes(word).text) : json_null();
}

static json_t *paths_as_json(const path_list *list, word_writer *write_word) {
    json_t *array = json_array();
    for (int index = 0; index < list->count; index++)
        json_array_append_new(array, write_word(list->items[index]));
    return array;
}

static json_t *interval_as_json(const stc_interval *every) {
    if (every->epoch)
        return json_string("epoch");
    if (every->seconds > 0)
        return json_sprintf("%.15gs", every->seconds);
    return every->steps ? json_integer(every->steps) : json_null();
}

static json_t *count_as_json(const step_count *steps) {
    return steps->percent > 0 ? json_sprintf("%.15g%%", steps->percent)
                              : json_integer(steps->count);
}

static json_t *steps_as_json(const step_range *range) {
    return range->first ? json_pack("[II]", (json_int_t)range->first, (json_int_t)range->last)
                        : json_null();
}

static json_t *as_json(const option *of, const settings *s, word_writer *write_word) {
    const void *field = (const char *)s + of->offset;
    const double *numbers = field;
    const int64_t *integer = field;
    const stage_sizes *sizes = field;
    bool has_value = of->initial || option_was_given(s, of->offset);
    switch (of->kind) {
    case OPTION_FLAG:
        return json_boolean(*(const bool *)field);
    case OPTION_TEXT:
        return result_string(*(const char *const *)field);
    case OPTION_NAME:
    case OPTION_CHOICE:
    case OPTION_CHOICES:
        return write_word(*(const char *const *)field);
    case OPTION_PATHS:
    case OPTION_GLOBS:
        return paths_as_json(field, write_word);
    case OPTION_INTEGER:
    case OPTION_BYTES:
        return has_value || *integer ? json_integer(*integer) : json_null();
    case OPTION_COUNT:
        return count_as_json(field);
    case OPTION_NUMBER:
        return has_value || *numbers != 0 ? json_real(*numbers) : json_null();
    case OPTION_PAIR:
        return json_pack("[ff]", numbers[0], numbers[1]);
    case OPTION_TRIPLE:
        return json_pack("[fff]", numbers[0], numbers[1], numbers[2]);
    case OPTION_INTERVAL:
        return interval_as_json(field);
    case OPTION_DURATION:
        return interval_as_json(&(stc_interval){.seconds = *numbers});
    case OPTION_STEPS:
        return steps_as_json(field);
    case OPTION_BALANCE:
        return sizes->count ? result_integers(sizes->layers, sizes->count)
                            : json_string(value_balance_kinds[sizes->kind]);
    case OPTION_DEVICE:
        return json_string(device_format(field).text);
    }
    return NULL;
}

json_t *value_as_json(const option *of, const settings *s) {
    return as_json(of, s, value_of_word);
}

bool value_displaces(const option *of, const option *other, const settings *s) {
    if (!choices_include(of->excludes, other->name) && !choices_include(other->excludes, of->name))
        return false;
    json_t *value = value_as_json(of, s);
    bool is_off = json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0);
    json_decref(value);
    return !is_off;
}

stc_short_text value_key(const option *of) {
    stc_short_text key;
    snprintf(key.text, sizeof key.text, "%s", of->name);
    for (char *dash; (dash = strchr(key.text, '-'));)
        *dash = '_';
    return key;
}

json_t *values_as_json(const settings *s, word_writer *write_word) {
    json_t *values = json_object();
    for (int index = 0; option_at(index); index++) {
        const option *each = option_at(index);
        if (each->commands & FOR_TRAIN && !each->is_transient)
            json_object_set_new(values, value_key(each).text, as_json(each, s, write_word));
    }
    return values;
}

// ---- From JSON ----

// Takes `word`.
static json_t *extend(json_t *word, const char *separator, const json_t *scalar) {
    stc_short_text number = {""};
    if (json_is_integer(scalar))
        snprintf(number.text, sizeof number.text, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(scalar));
    else if (json_is_real(scalar))
        number = stc_format_exact(json_real_value(scalar));
    json_t *longer = json_sprintf("%s%s%s", json_string_value(word), separator,
                                  json_is_string(scalar) ? json_string_value(scalar) : number.text);
    json_decref(word);
    return longer;
}

static json_t *as_one_word(const option *of, const json_t *value) {
    const char *separator = of->kind == OPTION_STEPS ? ":" : ",";
    json_t *word = extend(json_string(""), "", value);
    for (size_t index = 0; index < json_array_size(value); index++)
        word = extend(word, index ? separator : "", json_array_get(value, index));
    return word;
}

json_t *value_as_words(const option *of, const json_t *value) {
    if (json_is_null(value) && (of->kind == OPTION_INTERVAL || of->kind == OPTION_DURATION))
        return json_pack("[s]", "never");
    if (!value || json_is_null(value) || json_is_false(value))
        return json_array();
    if (of->kind != OPTION_PATHS && of->kind != OPTION_GLOBS)
        return json_pack("[o]", as_one_word(of, value));
    json_t *words = json_array();
    for (size_t index = 0; index < json_array_size(value); index++)
        json_array_append_new(words, as_one_word(of, json_array_get(value, index)));
    return words;
}

stc_short_text value_format(const option *of, const json_t *value) {
    json_t *words = value_as_words(of, value);
    stc_short_text formatted = {"not given"};
    size_t length = 0;
    for (size_t index = 0; index < json_array_size(words) && length < sizeof formatted.text;
         index++) {
        const char *word = json_string_value(json_array_get(words, index));
        length += (size_t)snprintf(formatted.text + length, sizeof formatted.text - length, "%s%s",
                                   index ? " " : "", of->kind == OPTION_FLAG ? "given" : word);
    }
    if (length >= sizeof formatted.text)
        memcpy(formatted.text + sizeof formatted.text - sizeof "...", "...", sizeof "...");
    json_decref(words);
    return formatted;
}
