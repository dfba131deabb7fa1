// The row that a format makes of a record. Each tensor's numbers are kept as the bits of its dtype.
#include "base/integer.h"
#include "io/data/formats/record.h"
#include "io/text/buffer.h"

#include <inttypes.h>

// ---- Adding numbers ----

// Gives a tensor's index, or -1 after an error.
static int find_tensor(stc_record *record, const char *name, bool as_sequence) {
    const stc_row_layout *layout = &record->rules->layout;
    int index = record->makes_row ? stc_row_layout_find(layout, name) : -1;
    if (index < 0)
        stc_record_refuse(record, "the row has no tensor '%s'%s", name,
                          record->makes_row ? "" : ", since a visitor makes none");
    else if (layout->format.tensors[index].is_computed)
        stc_record_refuse(record, "tensor '%s' is computed, so no record may set it", name);
    else if (as_sequence != (layout->lengths_of[index] != STC_NO_LENGTHS))
        stc_record_refuse(record, "tensor '%s' is %s", name,
                          as_sequence ? "one number for each row; use stc_record_set"
                                      : "a sequence; use stc_record_append or stc_record_repeat");
    return record->status ? -1 : index;
}

static stc_status add_number(stc_record *record, int index, double number, int64_t count) {
    const stc_record_tensor *tensor = &record->rules->layout.format.tensors[index];
    stc_tokens *numbers = &record->encoded->tensors[index];
    int32_t bits = 0;
    STC_REQUIRE(count >= 0, "tensor '%s' cannot take %" PRId64 " numbers", tensor->name, count);
    STC_REQUIRE(stc_number_as_bits(tensor->dtype, number, &bits),
                "'%s' cannot be %.15g, since it holds %s numbers of 32 bits", tensor->name, number,
                tensor->dtype == STC_I32 ? "whole" : "finite");
    STC_TRY(stc_tokens_reserve(numbers, count));
    for (int64_t at = 0; at < count; at++)
        numbers->ids[numbers->count++] = bits;
    return STC_OK;
}

void stc_record_set(stc_record *record, const char *tensor, double number) {
    int index = find_tensor(record, tensor, false);
    if (index < 0)
        return;
    record->encoded->tensors[index].count = 0;
    record->status = add_number(record, index, number, 1);
}

void stc_record_repeat(stc_record *record, const char *tensor, double number, int64_t count) {
    int index = find_tensor(record, tensor, true);
    if (index >= 0)
        record->status = add_number(record, index, number, count);
}

void stc_record_append(stc_record *record, const char *tensor, const int32_t *ids, int64_t count) {
    int index = find_tensor(record, tensor, true);
    if (index < 0)
        return;
    if (count < 0)
        record->status = add_number(record, index, 0, count);
    else if (record->rules->layout.format.tensors[index].dtype == STC_I32)
        record->status = stc_tokens_append(&record->encoded->tensors[index], ids, count);
    else
        for (int64_t at = 0; at < count && !record->status; at++)
            record->status = add_number(record, index, ids[at], 1);
}

// ---- Limits ----

static int64_t limit_of(const stc_record *record, int lengths) {
    const stc_dataset_options *options = record->rules->options;
    return lengths && options->other_row_length ? options->other_row_length
                                                : stc_row_limit(options);
}

static stc_status note_length(stc_record *record, int lengths, int64_t needed) {
    int64_t limit = limit_of(record, lengths);
    if (!lengths || !record->rules->options->other_row_length)
        record->encoded->longest_needed = stc_max(record->encoded->longest_needed, needed);
    record->encoded->is_overlong |= needed > limit;
    return stc_check_row_length(record->rules->options, needed, limit);
}

int64_t stc_record_limit(stc_record *record, const char *tensor) {
    int index = find_tensor(record, tensor, true);
    return index < 0 ? 0 : limit_of(record, record->rules->layout.lengths_of[index]);
}

int64_t stc_record_fit(stc_record *record, const char *tensor, int64_t needed) {
    int index = find_tensor(record, tensor, true);
    if (index >= 0)
        record->status = note_length(record, record->rules->layout.lengths_of[index], needed);
    return stc_min(needed, stc_record_limit(record, tensor));
}

// ---- Ending ----

// Checks that the sequences of these lengths line up, and cuts what they have from `start` on.
static stc_status end_sequences(stc_record *record, int lengths, int64_t start, int32_t *out_end) {
    const stc_row_layout *layout = &record->rules->layout;
    stc_tokens *tensors = record->encoded->tensors;
    int first = 0;
    while (layout->lengths_of[first] != lengths)
        first++;
    int64_t count = tensors[first].count;
    STC_TRY(note_length(record, lengths, count - start));
    int64_t end = stc_min(count, start + limit_of(record, lengths));
    STC_REQUIRE(end <= INT32_MAX, "'%s' has too many numbers", layout->format.tensors[first].name);
    for (int index = first; index < layout->tensor_count; index++) {
        if (layout->lengths_of[index] != lengths)
            continue;
        STC_REQUIRE(tensors[index].count == count,
                    "'%s' has %" PRId64 " numbers, but must line up with the %" PRId64 " of '%s'",
                    layout->format.tensors[index].name, tensors[index].count, count,
                    layout->format.tensors[first].name);
        tensors[index].count = end;
    }
    *out_end = (int32_t)end;
    return STC_OK;
}

static stc_status end_document(stc_record *record, bool is_last) {
    stc_tokens *ends = &record->encoded->ends;
    int32_t start = ends->count ? ends->ids[ends->count - 1] : 0, end = 0;
    int most = (int)stc_max(record->rules->layout.format.documents, 1);
    STC_TRY(end_sequences(record, 0, start, &end));
    if (is_last && end == start && ends->count)
        return STC_OK;
    STC_REQUIRE(is_last || end > start, "document %" PRId64 " of the row is empty",
                ends->count + 1);
    STC_REQUIRE(ends->count < most, "the row has more documents than its format's %d", most);
    return stc_tokens_append(ends, &end, 1);
}

void stc_record_end_document(stc_record *record) {
    if (!record->makes_row)
        stc_record_refuse(record, "a visitor makes no row, and so no document");
    if (!record->status)
        record->status = end_document(record, false);
}

static stc_status append_tensor(stc_encoded_record *encoded, const stc_record_tensor *tensor,
                                stc_tokens *numbers, bool scored) {
    STC_REQUIRE(tensor->lengths || tensor->is_computed || numbers->count,
                "the format did not set its tensor '%s'", tensor->name);
    int32_t padding = stc_padding_bits(tensor);
    for (int64_t at = 0; tensor->is_target && at < numbers->count; at++) {
        numbers->ids[at] = scored ? numbers->ids[at] : padding;
        encoded->targets += numbers->ids[at] != padding;
    }
    return stc_tokens_append(&encoded->ids, numbers->ids, numbers->count);
}

stc_status stc_record_finish_row(stc_record *record, bool scored) {
    const stc_row_layout *layout = &record->rules->layout;
    stc_encoded_record *encoded = record->encoded;
    int32_t lengths[STC_MOST_RECORD_LENGTHS] = {0};
    STC_TRY(end_document(record, true));
    lengths[0] = encoded->ends.ids[encoded->ends.count - 1];
    for (int index = 1; index < layout->lengths_count; index++)
        STC_TRY(end_sequences(record, index, 0, &lengths[index]));
    encoded->ids.count = encoded->labels.count = 0;
    STC_TRY(stc_tokens_append(&encoded->ids, lengths, layout->lengths_count));
    for (int index = 0; index < layout->tensor_count; index++)
        STC_TRY(append_tensor(encoded, &layout->format.tensors[index], &encoded->tensors[index],
                              scored));
    return STC_OK;
}
