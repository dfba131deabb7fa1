#include "io/data/formats/layout.h"

#include <stagecoach/dataset.h>
#include <stagecoach/ops.h>

#include "base/status.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const stc_record_format language_model_format = {
    .tensors = {{STC_INPUT_IDS, STC_I32, .lengths = STC_LENGTHS},
                {STC_TARGETS, STC_I32, STC_LENGTHS, .padding = STC_IGNORE, .is_target = true}}};

stc_record_format stc_record_format_adapt(const stc_record_format *format, const void *context) {
    stc_record_format copy = format ? *format : language_model_format;
    if (copy.adapt)
        copy.adapt(&copy, context);
    copy.adapt = NULL;
    return copy;
}

// ---- Tensors ----

static int index_of_lengths(stc_row_layout *layout, const char *name) {
    for (int index = 0; index < layout->lengths_count; index++)
        if (strcmp(layout->lengths[index], name) == 0)
            return index;
    if (layout->lengths_count == STC_MOST_RECORD_LENGTHS)
        return STC_NO_LENGTHS;
    layout->lengths[layout->lengths_count] = name;
    return layout->lengths_count++;
}

stc_row_layout stc_row_layout_of(const stc_record_format *format) {
    stc_row_layout layout = {.format = *format};
    for (int index = 0; index < STC_MOST_RECORD_TENSORS && format->tensors[index].name; index++) {
        const char *lengths = format->tensors[index].lengths;
        layout.lengths_of[index] = lengths ? index_of_lengths(&layout, lengths) : STC_NO_LENGTHS;
        layout.tensor_count++;
    }
    return layout;
}

int stc_row_layout_find(const stc_row_layout *layout, const char *name) {
    for (int index = 0; index < layout->tensor_count; index++)
        if (strcmp(layout->format.tensors[index].name, name) == 0)
            return index;
    return -1;
}

stc_batch stc_record_format_example(const stc_record_format *format, int64_t rows,
                                    stc_row_widths widths,
                                    stc_batch_tensor out_tensors[STC_MOST_ROW_TENSORS]) {
    stc_row_layout layout = stc_row_layout_of(format);
    int count = 0;
    for (int index = 0; index < layout.tensor_count; index++) {
        const stc_record_tensor *tensor = &format->tensors[index];
        int lengths = layout.lengths_of[index];
        stc_type type = lengths == STC_NO_LENGTHS
                            ? STC_TYPE(tensor->dtype, rows)
                            : STC_TYPE(tensor->dtype, rows, widths.of[lengths]);
        out_tensors[count++] = (stc_batch_tensor){.name = tensor->name, .type = type};
    }
    for (int index = 0; index < layout.lengths_count; index++)
        out_tensors[count++] =
            (stc_batch_tensor){.name = layout.lengths[index], .type = STC_TYPE(STC_I32, rows)};
    if (format->documents > 1)
        out_tensors[count++] = (stc_batch_tensor){.name = STC_POSITIONS,
                                                  .type = STC_TYPE(STC_I32, rows, widths.of[0])};
    return (stc_batch){out_tensors, count};
}

// ---- Numbers ----

bool stc_number_as_bits(stc_dtype dtype, double number, int32_t *out_bits) {
    bool is_held = dtype == STC_F32
                       ? fabs(number) <= (double)FLT_MAX
                       : number >= INT32_MIN && number <= INT32_MAX && number == floor(number);
    *out_bits = 0;
    if (is_held && dtype == STC_F32)
        memcpy(out_bits, &(float){(float)number}, sizeof *out_bits);
    else if (is_held)
        *out_bits = (int32_t)number;
    return is_held;
}

int32_t stc_padding_bits(const stc_record_tensor *tensor) {
    int32_t bits = 0;
    stc_number_as_bits(tensor->dtype, tensor->padding, &bits);
    return bits;
}

// ---- Checking ----

static stc_status check_tensor(const stc_record_tensor *tensor, int lengths) {
    STC_REQUIRE(tensor->dtype == STC_I32 || tensor->dtype == STC_F32,
                "its dtype must be STC_I32 or STC_F32");
    STC_REQUIRE(!tensor->lengths || lengths != STC_NO_LENGTHS,
                "a format has at most %d tensors of lengths", STC_MOST_RECORD_LENGTHS);
    STC_REQUIRE(stc_number_as_bits(tensor->dtype, tensor->padding, &(int32_t){0}),
                "its dtype cannot hold the padding %g", tensor->padding);
    STC_REQUIRE(!tensor->is_computed ||
                    (tensor->dtype == STC_F32 && !tensor->lengths && !tensor->is_target),
                "one that is computed must be an f32 with no lengths, and no target");
    return STC_OK;
}

stc_status stc_row_layout_check(const stc_row_layout *layout) {
    const stc_record_format *format = &layout->format;
    STC_REQUIRE(format->encode && format->keys[0][0], "a format needs `encode` and `keys`");
    STC_REQUIRE(layout->lengths_count, "a format needs a sequence: a tensor that has `lengths`");
    for (int index = 0; index < layout->tensor_count; index++)
        STC_TRY(stc_status_wrap(check_tensor(&format->tensors[index], layout->lengths_of[index]),
                                "the format's tensor '%s'", format->tensors[index].name));
    stc_batch_tensor tensors[STC_MOST_ROW_TENSORS];
    stc_batch batch = stc_record_format_example(format, 1, (stc_row_widths){0}, tensors);
    for (int index = 0; index < batch.count; index++)
        for (int other = 0; other < index; other++)
            STC_REQUIRE(strcmp(tensors[index].name, tensors[other].name) != 0,
                        "the format's batch would have '%s' twice; do not list lengths and "
                        "positions, which the data set adds",
                        tensors[index].name);
    return STC_OK;
}
