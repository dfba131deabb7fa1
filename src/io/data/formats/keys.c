// A record's keys as texts, numbers and lists. A table's cells are text until they are asked for as
// something else.
#include "io/data/csv/table.h"
#include "io/data/formats/record.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// ---- Looking ----

const char *stc_record_own_key(const stc_record *record, const char *key) {
    json_t *object = record->members.object;
    if (!record->is_table_row) {
        void *found = json_object_iter_at(object, key);
        return found ? json_object_iter_key(found) : key;
    }
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (strcasecmp(json_object_iter_key(at), key) == 0)
            return json_object_iter_key(at);
    return key;
}

static const json_t *peek(const stc_record *record, const char *key) {
    return stc_member_peek(&record->members, stc_record_own_key(record, key));
}

static bool is_cell(const stc_record *record, const json_t *value) {
    return record->is_table_row && json_is_string(value);
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

// Brackets are words too, unless they hold a chat's turns, even as Python prints them.
static bool spells_turns(const json_t *cell) {
    static const char *const keys[] = {"\"role\"", "'role'", "\"from\"", "'from'"};
    const char *text = skip_spaces(json_string_value(cell));
    bool opens_objects = *text == '[' && *skip_spaces(text + 1) == '{';
    for (int index = 0; opens_objects && index < STC_COUNT(keys); index++)
        if (strstr(text, keys[index]))
            return true;
    return false;
}

stc_key_kind stc_record_kind_of(const stc_record *record, const char *key) {
    const json_t *value = peek(record, key);
    if (!value)
        return STC_KEY_MISSING;
    if (json_is_array(value) || (is_cell(record, value) && spells_turns(value)))
        return STC_KEY_LIST;
    if (json_is_string(value) || json_is_number(value))
        return json_is_string(value) ? STC_KEY_TEXT : STC_KEY_NUMBER;
    return json_is_object(value) ? STC_KEY_OBJECT : STC_KEY_BOOLEAN;
}

bool stc_record_has(const stc_record *record, const char *key) {
    return peek(record, key) != NULL;
}

const char *stc_record_class_name(const stc_record *record, const char *key, int64_t index) {
    return json_string_value(json_array_get(json_object_get(record->classes, key), (size_t)index));
}

// ---- Numbers ----

// The program's locale may have another decimal point.
static bool parse_number(const json_t *cell, double *out_number) {
    const char *start = json_string_value(cell), *end = start + json_string_length(cell);
    start += strspn(start, " ");
    size_t length = strspn(start, "+-.0123456789Ee");
    if (!length || start + length + strspn(start + length, " ") != end)
        return false;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *rest = NULL;
    *out_number = strtod_l(start, &rest, plain);
    freelocale(plain);
    return rest == start + length && isfinite(*out_number);
}

static bool as_number(const stc_record *record, const json_t *value, double *out_number) {
    if (is_cell(record, value))
        return parse_number(value, out_number);
    *out_number = json_is_true(value) ? 1 : json_number_value(value);
    return json_is_number(value) || json_is_boolean(value);
}

bool stc_record_has_number(const stc_record *record, const char *key) {
    return as_number(record, peek(record, key), &(double){0});
}

double stc_record_number(stc_record *record, const char *key) {
    const json_t *value = stc_member_take(&record->members, stc_record_own_key(record, key));
    double number = 0;
    if (as_number(record, value, &number))
        return record->status ? 0 : number;
    if (is_cell(record, value))
        stc_record_refuse(record, "\"%s\" must be a number such as 2.5, but is \"%.*s\"", key,
                          stc_quoted_size(value), json_string_value(value));
    else
        stc_record_refuse(record, "\"%s\" must be a number, but is %s", key, stc_value_kind(value));
    return 0;
}

const double *stc_record_numbers(stc_record *record, const char *key, int64_t *out_count) {
    static const double none = 0;
    const json_t *list = stc_record_take_list(record, key);
    int64_t count = (int64_t)json_array_size(list);
    double *numbers = stc_record_allocate(record, count, sizeof *numbers);
    for (size_t at = 0; (int64_t)at < count && !record->status; at++) {
        const json_t *item = json_array_get(list, at);
        if (json_is_string(item) || !as_number(record, item, &numbers[at]))
            stc_record_refuse(record, "\"%s\"[%zu] must be a number, but is %s", key, at,
                              stc_value_kind(item));
    }
    *out_count = record->status ? 0 : count;
    return record->status ? &none : numbers;
}

// ---- Texts and lists ----

json_t *stc_record_take_string(stc_record *record, const char *key) {
    json_t *string = NULL;
    if (!record->status)
        record->status =
            stc_member_string(&record->members, stc_record_own_key(record, key), &string);
    return record->status ? NULL : string;
}

// It is a copy, since a cell that is later read as a list gives way to that.
const char *stc_record_text(stc_record *record, const char *key, int64_t *out_size) {
    const json_t *string = stc_record_take_string(record, key);
    size_t size = json_string_length(string);
    char *text = stc_record_allocate(record, (int64_t)size + 1, 1);
    if (out_size)
        *out_size = text ? (int64_t)size : 0;
    return text ? memcpy(text, json_string_value(string), size) : "";
}

static stc_status take_list(stc_record *record, const char *key, json_t **out_list) {
    const json_t *cell = stc_member_peek(&record->members, key);
    if (is_cell(record, cell) && *skip_spaces(json_string_value(cell)) == '[') {
        json_t *list = NULL;
        STC_TRY(stc_status_wrap(stc_parse_cell(cell, record->line, &list), "\"%s\"", key));
        if (json_object_set_new_nocheck(record->members.object, key, list))
            return stc_out_of_memory();
    }
    return stc_member_array(&record->members, key, out_list);
}

json_t *stc_record_take_list(stc_record *record, const char *key) {
    json_t *list = NULL;
    if (!record->status)
        record->status = take_list(record, stc_record_own_key(record, key), &list);
    return record->status ? NULL : list;
}
