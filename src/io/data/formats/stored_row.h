// A format's rows among the stored records. Each is one run of `ids`: its lengths, and then the
// bits of each tensor that is not computed. Each of its documents has an entry, as if the row had
// been packed beforehand, and all of those point to the start of that run.
#ifndef STC_IO_DATA_FORMATS_STORED_ROW_H
#define STC_IO_DATA_FORMATS_STORED_ROW_H

#include "io/data/records/store.h"

// As stc_records_add.
STC_MUST_USE stc_status stc_stored_row_add(stc_records *records, stc_heap *heap,
                                           stc_record_place place, stc_record_view record);

// Several threads may call these two at once. `first` is that of the row's entries.
STC_MUST_USE stc_status stc_stored_row_lengths(const stc_records *records, int64_t first,
                                               int32_t *out_lengths);

// Fills the row of each of the format's own tensors. Those that are computed get their padding.
STC_MUST_USE stc_status stc_stored_row_read(const stc_records *records, int64_t first,
                                            const int32_t *lengths, int32_t *const *out_tensors);

// Overwrites that padding from `computed`, which has the floats of each tensor. With `needs_all`, a
// tensor that the row lacks is refused.
STC_MUST_USE stc_status stc_computed_read(const stc_row_layout *layout, const stc_spill *computed,
                                          int64_t row, bool needs_all, int32_t *const *out_tensors);

// As stc_dataset_set_computed, of a data set with so many `rows`.
STC_MUST_USE stc_status stc_computed_set(const stc_row_layout *layout, stc_spill *computed,
                                         int64_t rows, const char *tensor, int64_t first,
                                         int64_t count, const float *numbers);

#endif
