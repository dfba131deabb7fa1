// Best-fit decreasing: the longest item first, each into the fullest row that has room for it.
#ifndef STC_IO_DATA_RECORDS_BEST_FIT_H
#define STC_IO_DATA_RECORDS_BEST_FIT_H

#include <stdint.h>

// It bounds the memory and the time of packing, and decides which records share a row. So another
// value gives other rows, and saved runs would not resume.
enum { STC_PACKED_AT_ONCE = 1 << 14 };

typedef struct stc_packed_item {
    int64_t number;
    int32_t length; // from 1 to the rows' capacity
    int32_t row;
} stc_packed_item;

typedef struct stc_row_room {
    int32_t room, row;
} stc_row_room;

typedef struct stc_best_fit {
    stc_packed_item items[STC_PACKED_AT_ONCE];
    int count;
    stc_row_room rows[STC_PACKED_AT_ONCE]; // scratch
} stc_best_fit;

// Gives each item its row, and sorts them by that and then as they were placed. Ties go to the
// lower number, and to the row that has had that room for longer, as in TRL.
void stc_best_fit_run(stc_best_fit *packing, int32_t capacity);

#endif
