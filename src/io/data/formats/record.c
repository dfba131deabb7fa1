#include "io/data/formats/record.h"

#include "io/data/records/columns.h"
#include "io/data/records/format.h"

#include <stdarg.h>

// ---- Failing ----

bool stc_record_check(stc_record *record, stc_status status) {
    stc_keep_first(&record->status, status);
    return !record->status;
}

void stc_record_refuse(stc_record *record, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!record->status)
        record->status = stc_fail_with(STC_INVALID, format, arguments);
    va_end(arguments);
}

const char *stc_record_columns_name(const stc_record *record) {
    return stc_columns_name(record->rules->options);
}

void *stc_record_allocate(stc_record *record, int64_t count, size_t item_size) {
    void *memory = record->status ? NULL : stc_heap_allocate(&record->heap, count, item_size);
    stc_record_check(record, stc_heap_status(&record->heap));
    return memory;
}

// ---- Which format ----

static bool has_all(const stc_record *record, const char *const *keys) {
    for (int index = 0; index < STC_MOST_KEYS_IN_SET && keys[index]; index++)
        if (!stc_record_has(record, keys[index]))
            return false;
    return true;
}

bool stc_record_suits(const stc_record *record, const stc_record_format *format) {
    if (!format)
        return stc_builtin_format_of(&record->members, false) != STC_NO_FORMAT;
    for (int set = 0; set < STC_MOST_KEY_SETS && format->keys[set][0]; set++)
        if (has_all(record, format->keys[set]))
            return true;
    return false;
}

static stc_record record_of(json_t *object, bool is_table_row) {
    return (stc_record){.members = stc_members_of(object), .is_table_row = is_table_row};
}

bool stc_keys_suit_format(const stc_dataset_options *options, json_t *object, bool is_table_row) {
    stc_record record = record_of(object, is_table_row);
    return stc_record_suits(&record, options->format);
}

static const char *other_task_for(const stc_dataset_options *options, json_t *object,
                                  bool is_table_row) {
    stc_record record = record_of(object, is_table_row);
    return options->other_task ? options->other_task(&record, options->format_context) : NULL;
}

bool stc_keys_are_known(const stc_dataset_options *options, json_t *object, bool is_table_row) {
    stc_record record = record_of(object, is_table_row);
    return stc_record_suits(&record, options->format) || stc_record_suits(&record, NULL) ||
           other_task_for(options, object, is_table_row);
}

stc_status stc_suggest_task(stc_status checked, const stc_dataset_options *options, json_t *object,
                            bool is_table_row) {
    bool is_refused = stc_status_code(checked) == STC_INVALID;
    const char *task = is_refused ? other_task_for(options, object, is_table_row) : NULL;
    if (task)
        return stc_status_append(checked, "; the task for such a record is %s", task);
    if (!is_refused || stc_keys_suit_format(options, object, is_table_row))
        return checked;
    return stc_status_append(checked, "; say which column is which with %s KEY=COLUMN",
                             stc_columns_name(options));
}

// ---- One record ----

static stc_record begin(const stc_record_rules *rules, stc_raw_record raw, json_t *object,
                        stc_encoded_record *encoded) {
    stc_record record = record_of(object, raw.object != NULL);
    record.rules = rules;
    record.line = raw.line;
    record.classes = raw.classes;
    record.encoded = encoded;
    const stc_record_format *format = rules->options->format;
    bool takes_any = rules->visitor && rules->visitor->sees_columns;
    if (format && !takes_any && !stc_record_suits(&record, format))
        record.status = stc_suggest_task(stc_refuse_unknown_keys(object, format), rules->options,
                                         object, record.is_table_row);
    return record;
}

static stc_status end(stc_record *record) {
    if (!record->status)
        record->status = stc_members_finish(&record->members, NULL, record->encoded->ignored);
    stc_heap_clear(&record->heap);
    return record->status;
}

static stc_status finish_encoding(stc_record *record) {
    const stc_row_layout *layout = &record->rules->layout;
    bool has_targets = false, scored = true;
    for (int index = 0; index < layout->tensor_count; index++)
        has_targets |= layout->format.tensors[index].is_target;
    for (const char *const *key = stc_record_weight_keys; has_targets && *key; key++) {
        bool says_scored = true;
        if (!stc_member_was_read(&record->members, *key))
            STC_TRY(stc_member_weight(&record->members, (const char *const[]){*key, NULL},
                                      &says_scored));
        scored &= says_scored;
    }
    STC_TRY(stc_check_reply_keys(&record->members, record->replies));
    return stc_record_finish_row(record, scored);
}

stc_status stc_encode_in_format(const stc_record_rules *rules, stc_raw_record raw, json_t *object,
                                stc_encoded_record *encoded) {
    stc_record record = begin(rules, raw, object, encoded);
    record.makes_row = true;
    if (!record.status)
        rules->options->format->encode(&record, rules->options->format_context);
    if (!record.status)
        record.status = finish_encoding(&record);
    return end(&record);
}

stc_status stc_show_to_visitor(const stc_record_rules *rules, stc_raw_record raw, json_t *object,
                               stc_encoded_record *encoded) {
    stc_record record = begin(rules, raw, object, encoded);
    stc_record_visitor *visitor = rules->visitor;
    if (!record.status)
        visitor->has_stopped = !visitor->visit(&record, visitor->context);
    return end(&record);
}
