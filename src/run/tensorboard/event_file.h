// The format of TensorBoard's event files: TFRecords, which each hold a protocol buffer `Event`.
//
//     record   u64 size, its checksum, the event, its checksum
//     Event    1 wall_time, 2 step, and one of: 3 file_version, 5 Summary, 7 SessionLog
//     Summary  any count of 1 Value, which has 1 tag and 2 simple_value
#ifndef STC_RUN_TENSORBOARD_EVENT_FILE_H
#define STC_RUN_TENSORBOARD_EVENT_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { STC_MOST_SCALARS = 80, STC_LONGEST_TAG = 72 };

// A Summary in the making. Only its size needs to start as zero.
typedef struct stc_scalars {
    size_t size;
    uint8_t bytes[STC_MOST_SCALARS * (STC_LONGEST_TAG + 9)];
} stc_scalars;

// The tag is the prefix and the name. The caller keeps to the limits above.
void stc_scalars_add(stc_scalars *scalars, const char *prefix, const char *name, float value);

// The stream keeps any error. Times are seconds since 1970.

// Begins a file. It tells a reader to forget what it has of `first_step` and later ones.
void stc_event_file_begin(FILE *file, double time, int64_t first_step);

void stc_event_file_write(FILE *file, double time, int64_t step, const stc_scalars *scalars);

// Reads past the next Summary that stc_event_file_write wrote. It gives false at the file's end,
// and at a record that is torn or damaged.
bool stc_event_file_read_step(FILE *file, int64_t *out_step);

#endif
