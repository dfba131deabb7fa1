// Where each tensor of a format lies in a batch: its own, then their lengths, then any positions.
#ifndef STC_IO_DATA_FORMATS_LAYOUT_H
#define STC_IO_DATA_FORMATS_LAYOUT_H

#include <stagecoach/records.h>

enum { STC_NO_LENGTHS = -1 };

typedef struct stc_row_layout {
    stc_record_format format;
    int tensor_count, lengths_count;
    const char *lengths[STC_MOST_RECORD_LENGTHS];
    int lengths_of[STC_MOST_RECORD_TENSORS]; // an index of those, or STC_NO_LENGTHS
} stc_row_layout;

// The format has been adapted. Sequences whose lengths are too many count as single numbers.
stc_row_layout stc_row_layout_of(const stc_record_format *format);

// Refuses a format that no data set could follow.
STC_MUST_USE stc_status stc_row_layout_check(const stc_row_layout *layout);

// The index of a tensor, or -1.
int stc_row_layout_find(const stc_row_layout *layout, const char *name);

// A number as the four bytes of a tensor's dtype. It gives false if that cannot hold it.
bool stc_number_as_bits(stc_dtype dtype, double number, int32_t *out_bits);
int32_t stc_padding_bits(const stc_record_tensor *tensor);

#endif
