// What `plan` prints, for people and as JSON.
#ifndef STC_CLI_REPORT_PLAN_OUTPUT_H
#define STC_CLI_REPORT_PLAN_OUTPUT_H

#include "cli/inputs/engine.h"

#include <jansson.h>

// The weights in model/.
int64_t plan_output_model_bytes(const engine *e, const settings *s);

// `data` is NULL if it was not read, and its rows then count as full.
void plan_output_print(const engine *e, const settings *s, const stc_dataset *data);
json_t *plan_output_as_json(const engine *e, const settings *s, const stc_dataset *data);

#endif
