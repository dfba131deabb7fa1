// What a run tells of itself. It has taken at least one step, and rank 0 writes.
#ifndef STC_RUN_REPORT_REPORT_H
#define STC_RUN_REPORT_REPORT_H

#include "collectives/mesh.h"
#include "run/run.h"

static inline stc_mesh_sizes stc_layout_mesh_sizes(stc_layout layout) {
    return (stc_mesh_sizes){layout.ranks, layout.replicas, layout.context_parallel,
                            layout.tensor_parallel};
}

// report.html: one page that needs nothing from outside, and runs no script. `failure` is why the
// run ended early, or NULL.
STC_MUST_USE stc_status stc_write_report(const stc_run *run, const char *failure);

// Writes it for a run that goes on, if that is due: after the first step of a start, and then so
// seldom that it takes under a hundredth of the time. A failure is no reason to stop the run.
void stc_refresh_report(stc_run *run);

// Its section on memory, as HTML.
void stc_print_memory_table(FILE *out, const stc_trainer *trainer);

// The summary as JSON, for stc_free. `own` is the program's JSON object, or NULL.
STC_MUST_USE stc_status stc_print_summary(const stc_run *run, const char *own, char **out_text);

// That text as summary.json.
STC_MUST_USE stc_status stc_write_summary(const stc_run *run);

#endif
