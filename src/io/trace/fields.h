// Reads an object's members with their ranges checked. It keeps the first error, and after one it
// still gives values that are in range, so a caller reads freely and checks once.
#ifndef STC_IO_TRACE_FIELDS_H
#define STC_IO_TRACE_FIELDS_H

#include <stagecoach/status.h>

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct stc_trace_fields {
    const json_t *object;
    stc_status status;
} stc_trace_fields;

int64_t stc_trace_field_integer(stc_trace_fields *m, const char *key, int64_t least, int64_t most);

// From 0 to `count` - 1.
int stc_trace_field_index(stc_trace_fields *m, const char *key, int count);

// Gives microseconds as whole nanoseconds.
int64_t stc_trace_field_time(stc_trace_fields *m, const char *key);

bool stc_trace_field_truth(stc_trace_fields *m, const char *key);
const char *stc_trace_field_text(stc_trace_fields *m, const char *key);

// The number for which `name` gives the member's text. It gives NULL past the last.
int stc_trace_field_choice(stc_trace_fields *m, const char *key, const char *(*name)(int number));

#endif
