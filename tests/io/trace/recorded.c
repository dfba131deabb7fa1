#include "io/trace/recorded.h"

void save_trace(stc_trainer *trainer) {
    EXPECT_OK(
        stc_trace_write(TRACE_FILE, stc_trainer_timeline(trainer), stc_trainer_layout(trainer)));
    stc_trainer_destroy(trainer);
}

void record_dense(int layers, int64_t rows, stc_trainer_options options) {
    stc_batch batch = vector_batch(STC_F32, rows, 1);
    options.threads = 1;
    stc_trainer *trainer = net_trainer(dense_net(STC_F32, layers), batch, options);
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    save_trace(trainer);
}

stc_status try_audit(stc_audit *out_audit) {
    stc_trace *trace = NULL;
    STC_TRY(stc_trace_read(TRACE_FILE, &trace));
    stc_status status = stc_trace_audit(trace, out_audit);
    stc_trace_destroy(trace);
    return status;
}

stc_audit expect_clean(const char *what) {
    stc_audit audit = {0};
    EXPECT_OK(try_audit(&audit));
    cr_expect_eq(audit.violation_count, 0, "%s: rank %d: %s", what, audit.violations[0].rank,
                 audit.violations[0].message);
    return audit;
}

json_t *load_trace(void) {
    json_t *trace = json_load_file(TRACE_FILE, 0, NULL);
    cr_assert(trace);
    return trace;
}

void store_trace(json_t *trace) {
    char *text = json_dumps(trace, JSON_INDENT(1));
    put_bytes(TRACE_FILE, text, strlen(text));
    free(text);
    json_decref(trace);
}
