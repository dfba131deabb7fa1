// What crosses between stages: it is made, sent, received and used, once and in that order.
#include "io/trace/audit.h"

#include "base/memory.h"

// By stage and by direction: how many values go to other ranks, and how many come from them.
typedef struct transfer_counts {
    int sent[2];
    int received[2];
} transfer_counts;

// A pipeline has the number of its first rank.
static int rank_of(const stc_auditor *a, int stage, int pipeline) {
    stc_coordinates at = stc_coordinates_of(a->trace->mesh, pipeline);
    at.pp = a->trace->rank_of_stage[stage];
    return stc_rank_at(a->trace->mesh, at);
}

// The most by which the two ranks' times may differ at one moment.
static double slack_between(const stc_auditor *a, int rank, int other) {
    return rank == other ? 0 : stc_audit_clock_error(a, rank) + stc_audit_clock_error(a, other);
}

static void check_link(stc_auditor *a, stc_stage_link link, int pipeline, int micro_batch) {
    stc_span_kind kind = link.from < link.to ? STC_SPAN_FORWARD : STC_SPAN_BACKWARD;
    int sender = rank_of(a, link.from, pipeline);
    a->rank = rank_of(a, link.to, pipeline);
    const stc_span *maker = stc_audit_action(a, sender, link.from, kind, micro_batch);
    const stc_span *user = stc_audit_action(a, a->rank, link.to, kind, micro_batch);
    if (maker && user && user->start + slack_between(a, sender, a->rank) < maker->end)
        stc_audit_report(a, "data", "%s starts %.3g s before %s has made its input",
                         stc_name_span(user).text, maker->end - user->start,
                         stc_name_span(maker).text);
}

// The transfers of one kind that belong to a stage's action.
static void check_transfers(stc_auditor *a, stc_span like, const stc_span *action, int expected) {
    bool sending = like.kind == STC_SPAN_SEND_FORWARD || like.kind == STC_SPAN_SEND_BACKWARD;
    stc_span_range found = stc_audit_find(a, like);
    expected *= stc_audit_has_rows(a, like.micro_batch);
    if (found.count != expected)
        stc_audit_report(a, "once", "%s ran %d times, not %d", stc_name_span(&like).text,
                         found.count, expected);
    for (int i = 0; action && i < found.count; i++) {
        const stc_span *first = sending ? action : found.items[i];
        const stc_span *second = sending ? found.items[i] : action;
        if (second->start < first->end)
            stc_audit_report(a, "data", "%s starts before %s ends", stc_name_span(second).text,
                             stc_name_span(first).text);
    }
}

static void check_stage(stc_auditor *a, int stage, int micro_batch, const transfer_counts *t) {
    for (int back = 0; back < 2; back++) {
        const stc_span *action = stc_audit_action(
            a, a->rank, stage, back ? STC_SPAN_BACKWARD : STC_SPAN_FORWARD, micro_batch);
        stc_span like = {.rank = a->rank, .stage = stage, .micro_batch = micro_batch};
        like.kind = back ? STC_SPAN_SEND_BACKWARD : STC_SPAN_SEND_FORWARD;
        check_transfers(a, like, action, t->sent[back]);
        like.kind = back ? STC_SPAN_RECEIVE_BACKWARD : STC_SPAN_RECEIVE_FORWARD;
        check_transfers(a, like, action, t->received[back]);
    }
}

stc_status stc_audit_links(stc_auditor *a) {
    const stc_trace *trace = a->trace;
    const stc_timeline_pass *pass = &trace->passes[a->pass];
    transfer_counts *stages = stc_allocate(trace->stages, sizeof *stages);
    if (!stages)
        return stc_out_of_memory();
    for (int i = 0; i < pass->link_count; i++) {
        stc_stage_link link = pass->links[i];
        bool crosses = trace->rank_of_stage[link.from] != trace->rank_of_stage[link.to];
        stages[link.from].sent[link.to < link.from] += crosses;
        stages[link.to].received[link.to < link.from] += crosses;
    }
    for (int pipeline = 0; pipeline < stc_trace_pipelines(trace); pipeline++) {
        for (int micro_batch = 0; micro_batch < pass->micro_batches; micro_batch++) {
            for (int i = 0; i < pass->link_count; i++)
                check_link(a, pass->links[i], pipeline, micro_batch);
            for (int stage = 0; stage < trace->stages; stage++) {
                a->rank = rank_of(a, stage, pipeline);
                check_stage(a, stage, micro_batch, &stages[stage]);
            }
        }
    }
    stc_free(stages);
    return STC_OK;
}
