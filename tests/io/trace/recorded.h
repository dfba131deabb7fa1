// Traces of real runs, as JSON that a test may change before it has them audited.
#ifndef TESTS_IO_TRACE_RECORDED_H
#define TESTS_IO_TRACE_RECORDED_H

#include "io/scratch.h"
#include "support/samples.h"

#include <jansson.h>

#define TRACE_FILE "trace.json"

// Writes the trainer's timeline to TRACE_FILE, and destroys the trainer.
void save_trace(stc_trainer *trainer);

// One step of `dense_net`, in TRACE_FILE.
void record_dense(int layers, int64_t rows, stc_trainer_options options);

// Of TRACE_FILE.
STC_MUST_USE stc_status try_audit(stc_audit *out_audit);
stc_audit expect_clean(const char *what);

// The caller releases what it loads, or has that done by storing it.
json_t *load_trace(void);
void store_trace(json_t *trace);

#endif
