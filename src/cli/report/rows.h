// A data set's first rows, as a model would see them, for people or as JSON.
#ifndef STC_CLI_REPORT_ROWS_H
#define STC_CLI_REPORT_ROWS_H

#include "cli/inputs/engine.h"

#include <jansson.h>

// Scored tokens stand between « and ». Where the input hides the target, it follows an arrow. A
// source comes first, and targets that are no tokens come last, as numbers.
STC_MUST_USE stc_status rows_print(const engine *e, stc_dataset *dataset, int64_t count);

// Appends an object for each, with its tensors but for their lengths and their padding.
STC_MUST_USE stc_status rows_list(const engine *e, stc_dataset *dataset, int64_t count,
                                  json_t *array);

#endif
