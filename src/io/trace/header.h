// A trace's "otherData": what the ranks were asked to do, and how their clocks compare.
#ifndef STC_IO_TRACE_HEADER_H
#define STC_IO_TRACE_HEADER_H

#include <stagecoach/trainer.h>

#include "base/file.h"
#include "collectives/mesh.h"

enum { STC_TRACE_VERSION = 1 };

// By stc_prefetch. NULL past the last.
static inline const char *stc_prefetch_name(int prefetch) {
    static const char *const names[] = {"before", "after", "off"};
    return prefetch < STC_COUNT(names) ? names[prefetch] : NULL;
}

static inline stc_mesh_sizes stc_mesh_of_layout(stc_layout layout) {
    return (stc_mesh_sizes){layout.ranks, layout.replicas,
                            layout.context_parallel > 0 ? layout.context_parallel : 1,
                            layout.tensor_parallel > 0 ? layout.tensor_parallel : 1};
}

void stc_trace_write_header(stc_writer *writer, stc_timeline timeline, stc_layout layout);

#endif
