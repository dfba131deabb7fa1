// A metric's name becomes a key of metrics.jsonl and is shown on terminals. It is checked when the
// layer gives it, so that no run finds a bad one after it has started.
#ifndef STC_MODEL_METRIC_NAME_H
#define STC_MODEL_METRIC_NAME_H

#include <stagecoach/metrics.h>
#include <stagecoach/status.h>

// Goes before the name of what was measured on held-out data.
#define STC_HELD_OUT_PREFIX "val_"

STC_MUST_USE stc_status stc_check_metric_name(const char *name);

#endif
