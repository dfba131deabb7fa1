// A timeline as a Chrome trace, which Perfetto opens.
#ifndef STAGECOACH_TRACE_H
#define STAGECOACH_TRACE_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// Each rank is a process. Its compute spans are complete events on one thread, and its transfers,
// which may overlap, are async events. Time starts at the first span.
STC_MUST_USE stc_status stc_trace_write(const char *path, stc_timeline timeline, stc_layout layout);

STC_END_DECLARATIONS

#endif
