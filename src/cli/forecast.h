// A planned job, for people and as JSON.
#ifndef STC_CLI_FORECAST_H
#define STC_CLI_FORECAST_H

#include "job.h"

#include <jansson.h>

// The weights in model/.
int64_t forecast_model_bytes(const job *j, const settings *s);

void forecast_print(const job *j, const settings *s);
json_t *forecast_as_json(const job *j, const settings *s);

#endif
