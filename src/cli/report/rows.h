// A data set's first rows, as a model would see them, for people or as JSON.
#ifndef STC_CLI_REPORT_ROWS_H
#define STC_CLI_REPORT_ROWS_H

#include "cli/inputs/engine.h"

#include <jansson.h>

// Scored tokens stand between « and ». Where the input hides the target, it follows an arrow.
STC_MUST_USE stc_status rows_print(const engine *e, stc_dataset *dataset, int64_t count);

// Appends an object with "input_ids" and "targets" for each.
STC_MUST_USE stc_status rows_list(stc_dataset *dataset, int64_t count, json_t *array);

#endif
