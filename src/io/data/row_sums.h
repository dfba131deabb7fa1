// The sums that the rows' statistics come from. They are whole numbers, so every machine gets the
// same bits from them.
#ifndef STC_IO_DATA_ROW_SUMS_H
#define STC_IO_DATA_ROW_SUMS_H

#include <stagecoach/batch.h>

// What one row of a batch holds.
typedef struct stc_row_size {
    int64_t length, targets, documents;
    int64_t pairs; // the sum of the squares of its documents' lengths
} stc_row_size;

__extension__ typedef __int128 stc_int128;

// Zero is that of no rows.
typedef struct stc_row_sums {
    stc_int128 squared_lengths, pairs;
    int64_t rows, lengths, targets, most_documents;
} stc_row_sums;

// Adds `count` rows of that size. An empty one counts as one token, as a batch gives it.
void stc_row_sums_add(stc_row_sums *sums, int64_t count, stc_row_size size);

// Adds the rows of `more`, so many times.
void stc_row_sums_merge(stc_row_sums *sums, int64_t times, const stc_row_sums *more);

// Of all rows, of which some are the usual ones. Each must have a row.
stc_row_statistics stc_row_sums_statistics(const stc_row_sums *all, const stc_row_sums *usual);

// Lengths, put together by their count of binary digits. Zero has none.
typedef struct stc_length_classes {
    struct {
        stc_row_sums sums;
        int64_t longest;
    } of[32];
} stc_length_classes;

void stc_length_classes_add(stc_length_classes *classes, int64_t length);
void stc_length_classes_merge(stc_length_classes *classes, int64_t times,
                              const stc_length_classes *more);

// A length that at most `longer` exceed: the longest of some class, or else 0.
int64_t stc_length_of_all_but(const stc_length_classes *classes, int64_t longer);

// The count and the lengths of the rows up to such a length.
stc_row_sums stc_lengths_up_to(const stc_length_classes *classes, int64_t length);

#endif
