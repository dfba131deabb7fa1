// Reads an object's members with their ranges checked. It keeps the first error, and after one it
// still gives values that are in range, so a caller reads freely and checks once.
#ifndef STC_IO_TRACE_FIELDS_H
#define STC_IO_TRACE_FIELDS_H

#include <stagecoach/status.h>

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct stc_members {
    const json_t *object;
    stc_status status;
} stc_members;

int64_t stc_member_integer(stc_members *m, const char *key, int64_t least, int64_t most);

// From 0 to `count` - 1.
int stc_member_index(stc_members *m, const char *key, int count);

// Gives microseconds as whole nanoseconds.
int64_t stc_member_time(stc_members *m, const char *key);

bool stc_member_truth(stc_members *m, const char *key);
const char *stc_member_text(stc_members *m, const char *key);

// The number for which `name` gives the member's text. It gives NULL past the last.
int stc_member_choice(stc_members *m, const char *key, const char *(*name)(int number));

#endif
