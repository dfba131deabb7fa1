#include "io/data/formats/stored_row.h"

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { NUMBER_BYTES = sizeof(int32_t) };

// ---- Storing ----

static bool has_targets(const stc_row_layout *layout) {
    for (int index = 0; index < layout->tensor_count; index++)
        if (layout->format.tensors[index].is_target)
            return true;
    return false;
}

static void note_sequence(stc_records *records, stc_record_place place, int64_t length) {
    if (length <= records->longest_row)
        return;
    records->longest_row = length;
    records->longest_place = place;
}

static stc_status add_documents(stc_records *records, stc_record_place place,
                                stc_record_view record) {
    for (int64_t index = 0; index < record.sequences; index++) {
        stc_record_entry entry = {.first = records->ids.size / NUMBER_BYTES,
                                  .count =
                                      record.ends[index] - (index ? record.ends[index - 1] : 0),
                                  .placement = index ? STC_CONTINUES_ROW : STC_STARTS_ROW,
                                  .record = records->read - 1,
                                  .targets = index ? 0 : record.targets};
        note_sequence(records, place, entry.count);
        records->count++;
        STC_TRY(stc_spill_append(&records->entries, &entry, sizeof entry));
    }
    return STC_OK;
}

stc_status stc_stored_row_add(stc_records *records, stc_heap *heap, stc_record_place place,
                              stc_record_view record) {
    const stc_dataset_options *options = records->rules.options;
    const stc_row_layout *layout = &records->rules.layout;
    records->read++;
    if (record.is_overlong)
        stc_count_record(&records->overlong, heap, place);
    if (record.is_overlong && options->overlong == STC_OVERLONG_DROP)
        return STC_OK;
    if (!record.targets && has_targets(layout))
        stc_count_record(&records->unscored, heap, place);
    records->targets += record.targets;
    for (int index = 0; index < layout->lengths_count; index++) {
        records->tokens += record.ids[index];
        records->widths.of[index] = stc_max(records->widths.of[index], record.ids[index]);
        if (strcmp(layout->lengths[index], STC_SOURCE_LENGTHS) == 0)
            stc_length_classes_add(&records->sources, record.ids[index]);
        if (index && !options->other_row_length)
            note_sequence(records, place, record.ids[index]);
    }
    STC_TRY(add_documents(records, place, record));
    return stc_spill_append(&records->ids, record.ids, record.count * NUMBER_BYTES);
}

// ---- Reading ----

stc_status stc_stored_row_lengths(const stc_records *records, int64_t first, int32_t *out_lengths) {
    return stc_records_read(&records->ids, first, records->rules.layout.lengths_count, out_lengths);
}

stc_status stc_stored_row_read(const stc_records *records, int64_t first, const int32_t *lengths,
                               int32_t *const *out_tensors) {
    const stc_row_layout *layout = &records->rules.layout;
    first += layout->lengths_count;
    for (int index = 0; index < layout->tensor_count; index++) {
        const stc_record_tensor *tensor = &layout->format.tensors[index];
        int of = layout->lengths_of[index];
        int64_t count = of == STC_NO_LENGTHS ? !tensor->is_computed : lengths[of];
        int64_t width = of == STC_NO_LENGTHS ? 1 : stc_max(records->widths.of[of], 1);
        STC_TRY(stc_records_read(&records->ids, first, count, out_tensors[index]));
        first += count;
        for (int32_t padding = stc_padding_bits(tensor); count < width; count++)
            out_tensors[index][count] = padding;
    }
    return STC_OK;
}

// ---- Computed tensors ----

stc_status stc_computed_read(const stc_row_layout *layout, const stc_spill *computed, int64_t row,
                             bool needs_all, int32_t *const *out_tensors) {
    for (int index = 0; index < layout->tensor_count; index++) {
        const stc_spill *numbers = &computed[index];
        float number = NAN;
        if (row < numbers->size / NUMBER_BYTES)
            STC_TRY(stc_spill_read(numbers, row * NUMBER_BYTES, NUMBER_BYTES, &number));
        STC_REQUIRE(!isnan(number) || !needs_all || !layout->format.tensors[index].is_computed,
                    "row %" PRId64 " has no '%s' yet; give it with stc_dataset_set_computed", row,
                    layout->format.tensors[index].name);
        if (!isnan(number))
            memcpy(out_tensors[index], &number, NUMBER_BYTES);
    }
    return STC_OK;
}

stc_status stc_computed_set(const stc_row_layout *layout, stc_spill *computed, int64_t rows,
                            const char *tensor, int64_t first, int64_t count,
                            const float *numbers) {
    int index = stc_row_layout_find(layout, tensor);
    STC_REQUIRE(index >= 0 && layout->format.tensors[index].is_computed,
                "the data set has no computed tensor '%s'", tensor);
    stc_spill *stored = &computed[index];
    int64_t known = stored->size / NUMBER_BYTES;
    STC_REQUIRE((!first || first == known) && count >= 0 && count <= rows - first,
                "cannot set '%s' for %" PRId64 " rows from row %" PRId64 "; it has %" PRId64
                " of %" PRId64 ", and they are set in order",
                tensor, count, first, known, rows);
    for (int64_t at = 0; at < count; at++)
        if (isinf(numbers[at]))
            return stc_fail(STC_NOT_FINITE, "'%s' of row %" PRId64 " is %g", tensor, first + at,
                            (double)numbers[at]);
    if (!first)
        stc_spill_clear(stored);
    return stc_spill_append(stored, numbers, count * NUMBER_BYTES);
}
