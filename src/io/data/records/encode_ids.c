// Records that were tokenized beforehand: "input_ids", and the arrays that line up with it.
#include "io/data/records/encoders.h"

#include <stagecoach/ops.h>

#include <math.h>
#include <string.h>

typedef enum column {
    IDS,
    LABELS,
    ATTENTION,
    TYPES,
    POSITIONS,
    FIRST_MASK,
    COLUMNS = FIRST_MASK + 4,
} column;

static const char *const keys[COLUMNS] = {
    "input_ids",       "labels",          "attention_mask", "token_type_ids",        "position_ids",
    "assistant_masks", "completion_mask", "loss_mask",      "assistant_tokens_mask",
};

bool stc_is_token_array_key(const char *key) {
    for (column each = IDS; each < COLUMNS; each++)
        if (strcmp(key, keys[each]) == 0)
            return true;
    return strcmp(key, "seq_lengths") == 0;
}

typedef struct token {
    int32_t values[COLUMNS];
} token;

typedef struct row_reader {
    const stc_dataset_options *options;
    json_t *arrays[COLUMNS]; // NULL for those that are missing
    json_t *lengths;         // "seq_lengths"
    size_t lengths_used;
    size_t next_start; // by those
    token previous;
} row_reader;

// ---- Numbers ----

stc_status stc_read_token_number(const json_t *array, const char *key, size_t at, int32_t most,
                                 bool is_label, int32_t *out_number) {
    const json_t *value = json_array_get(array, at);
    STC_REQUIRE(json_is_number(value) || (most == 1 && json_is_boolean(value)),
                "\"%s\"[%zu] must be a number, but is %s", key, at, stc_value_kind(value));
    double number = json_is_true(value) ? 1 : json_number_value(value);
    STC_REQUIRE((number >= 0 && number <= most && number == floor(number)) ||
                    (is_label && number == STC_IGNORE),
                "\"%s\"[%zu] is %.15g, but must be a whole number from 0 to %d%s", key, at, number,
                most, is_label ? ", or -100 for a token that is not scored" : "");
    *out_number = (int32_t)number;
    return STC_OK;
}

static stc_status read_token(const row_reader *r, size_t at, token *out_token) {
    int32_t *values = out_token->values;
    for (column each = IDS; each < COLUMNS; each++) {
        bool is_mask = each >= FIRST_MASK;
        values[each] = each == LABELS      ? values[IDS]
                       : each == POSITIONS ? (int32_t)at
                                           : each == ATTENTION || is_mask;
        if (r->arrays[each])
            STC_TRY(stc_read_token_number(r->arrays[each], keys[each], at, is_mask ? 1 : INT32_MAX,
                                          each == LABELS, &values[each]));
        if (is_mask && !values[each])
            values[LABELS] = STC_IGNORE;
    }
    STC_REQUIRE(!values[TYPES],
                "\"token_type_ids\"[%zu] is %d, but every token is taken as of type 0; remove the "
                "key to go on so",
                at, values[TYPES]);
    return STC_OK;
}

// ---- Packed rows ----

static stc_status check_lengths(const json_t *lengths, size_t count) {
    size_t sum = 0;
    for (size_t at = 0; at < json_array_size(lengths); at++) {
        int32_t length = 0;
        STC_TRY(stc_read_token_number(lengths, "seq_lengths", at, INT32_MAX, false, &length));
        sum += (size_t)length;
    }
    STC_REQUIRE(sum == count, "\"seq_lengths\" add up to %zu, but \"input_ids\" has %zu numbers",
                sum, count);
    return STC_OK;
}

static bool starts_by_length(row_reader *r, size_t at) {
    bool starts = r->lengths && at == r->next_start;
    while (r->lengths && r->next_start == at)
        r->next_start += (size_t)json_number_value(json_array_get(r->lengths, r->lengths_used++));
    return starts;
}

// Axolotl and LLaMA-Factory number a row's sequences in its attention mask.
static stc_status find_start(row_reader *r, size_t at, const token *now, bool *out_starts) {
    int32_t position = now->values[POSITIONS], number = now->values[ATTENTION];
    int32_t *previous = r->previous.values;
    *out_starts =
        starts_by_length(r, at) || (number && (!position || number != previous[ATTENTION]));
    STC_REQUIRE(!number || !position || (at && position - 1 == previous[POSITIONS]),
                "\"position_ids\"[%zu] is %d, but each sequence's must count up from 0; remove the "
                "key to go on so",
                at, position);
    previous[POSITIONS] = position;
    previous[ATTENTION] = number ? number : previous[ATTENTION];
    return STC_OK;
}

// ---- The record ----

// Padding that came with the record is left out, since we add our own.
static stc_status take_token(row_reader *r, size_t at, stc_encoded_record *record) {
    token now = {0};
    bool starts = false;
    STC_TRY(read_token(r, at, &now));
    STC_TRY(find_start(r, at, &now, &starts));
    if (starts && record->ids.count)
        STC_TRY(stc_tokens_append(&record->ends, &(int32_t){(int32_t)record->ids.count}, 1));
    if (!now.values[ATTENTION])
        return STC_OK;
    const int32_t *id = &now.values[IDS], *label = &now.values[LABELS];
    if (*label != STC_IGNORE && *label != *id)
        STC_TRY(stc_status_wrap(stc_check_vocabulary(r->options, label, 1), "\"labels\"[%zu]", at));
    STC_TRY(stc_tokens_append(&record->ids, id, 1));
    return stc_tokens_append(&record->labels, label, 1);
}

// A flattening collator gives a batch of one row.
static json_t *without_batch_axis(json_t *array) {
    json_t *row = json_array_get(array, 0);
    return json_array_size(array) == 1 && json_is_array(row) ? row : array;
}

static stc_status take_arrays(row_reader *r, stc_members *members) {
    for (column each = IDS; each < COLUMNS; each++) {
        if (!stc_member_peek(members, keys[each]))
            continue;
        STC_TRY(stc_member_array(members, keys[each], &r->arrays[each]));
        r->arrays[each] = without_batch_axis(r->arrays[each]);
        size_t count = json_array_size(r->arrays[each]);
        STC_REQUIRE(count == json_array_size(r->arrays[IDS]),
                    "\"%s\" has %zu numbers, but must line up with the %zu of \"input_ids\"",
                    keys[each], count, json_array_size(r->arrays[IDS]));
        STC_REQUIRE(each < FIRST_MASK || !r->options->masked || r->arrays[LABELS],
                    "it has \"%s\", but this model's masks are drawn from the whole row; remove "
                    "the key, or give \"labels\"",
                    keys[each]);
    }
    if (!stc_member_peek(members, "seq_lengths"))
        return STC_OK;
    STC_TRY(stc_member_array(members, "seq_lengths", &r->lengths));
    return check_lengths(r->lengths, json_array_size(r->arrays[IDS]));
}

stc_status stc_encode_ids(const stc_record_rules *rules, stc_members *members,
                          stc_encoded_record *record) {
    row_reader r = {.options = rules->options};
    STC_TRY(take_arrays(&r, members));
    for (size_t at = 0; at < json_array_size(r.arrays[IDS]); at++)
        STC_TRY(take_token(&r, at, record));
    record->dynamic_masks = r.options->masked && !r.arrays[LABELS];
    record->has_lengths = r.lengths != NULL;
    return STC_OK;
}
