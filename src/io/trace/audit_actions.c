// What one rank computed in one pass: how often, in which order, and how much it held meanwhile.
#include "io/trace/audit.h"

#include <string.h>

static const stc_trace_row *row_of(const stc_auditor *a) {
    return &a->trace->rows[a->pass][stc_audit_coordinates(a).pp];
}

static stc_span span_for(const stc_auditor *a, stc_action action) {
    static const stc_span_kind kinds[] = {[STC_FORWARD] = STC_SPAN_FORWARD,
                                          [STC_INPUT_GRADIENT] = STC_SPAN_INPUT_GRADIENT,
                                          [STC_WEIGHT_GRADIENT] = STC_SPAN_WEIGHT_GRADIENT,
                                          [STC_BACKWARD] = STC_SPAN_BACKWARD};
    return (stc_span){.kind = kinds[action.kind],
                      .rank = a->rank,
                      .stage = action.stage,
                      .micro_batch = action.micro_batch};
}

// The spans of another kind for the same stage and micro-batch.
static stc_span_range siblings(const stc_auditor *a, stc_span span, stc_span_kind kind) {
    span.kind = kind;
    return stc_audit_find(a, span);
}

static bool is_schedule(const stc_auditor *a, const char *name) {
    return a->trace->built_in && strcmp(a->trace->schedule, name) == 0;
}

// ---- Each action once ----

static void check_count(stc_auditor *a, stc_span like, stc_span_kind kind, int expected) {
    like.kind = kind;
    int count = stc_audit_find(a, like).count;
    if (count != expected)
        stc_audit_report(a, "once", "%s ran %d times, not %d", stc_name_span(&like).text, count,
                         expected);
}

// The schedule has no say in this: every stage owes every micro-batch an F, and a B or its halves.
static void check_counts(stc_auditor *a) {
    const stc_trace *trace = a->trace;
    int own = stc_audit_coordinates(a).pp;
    for (int i = 0; i < a->actions.count; i++)
        if (trace->rank_of_stage[a->actions.items[i]->stage] != own)
            stc_audit_report(a, "once", "%s ran here, but its stage is another rank's",
                             stc_name_span(a->actions.items[i]).text);
    for (int stage = trace->first_stage[own]; stage >= 0; stage = trace->next_stage[stage]) {
        for (int batch = 0; batch < trace->passes[a->pass].micro_batches; batch++) {
            stc_span like = {.rank = a->rank, .stage = stage, .micro_batch = batch};
            bool due = stc_audit_has_rows(a, batch);
            bool split = !siblings(a, like, STC_SPAN_BACKWARD).count &&
                         (siblings(a, like, STC_SPAN_INPUT_GRADIENT).count ||
                          siblings(a, like, STC_SPAN_WEIGHT_GRADIENT).count);
            check_count(a, like, STC_SPAN_FORWARD, due);
            check_count(a, like, STC_SPAN_BACKWARD, due && !split);
            check_count(a, like, STC_SPAN_INPUT_GRADIENT, due && split);
            check_count(a, like, STC_SPAN_WEIGHT_GRADIENT, due && split);
        }
    }
}

// ---- Order ----

// Only the first departure is told, since all that follows it is out of step too.
static void check_against_schedule(stc_auditor *a) {
    const stc_trace_row *row = row_of(a);
    int next = 0;
    for (int i = 0; i <= a->actions.count; i++) {
        const stc_span *ran = i < a->actions.count ? a->actions.items[i] : NULL;
        if (ran && ran->kind == STC_SPAN_RECOMPUTE)
            continue;
        while (next < row->count && !stc_audit_has_rows(a, row->items[next].micro_batch))
            next++;
        stc_span_name actual = ran ? stc_name_span(ran) : (stc_span_name){"nothing"};
        stc_span_name due = {"nothing"};
        if (next < row->count) {
            stc_span planned = span_for(a, row->items[next++]);
            due = stc_name_span(&planned);
        }
        if (strcmp(actual.text, due.text) != 0) {
            stc_audit_report(a, "order", "%s ran where the schedule has %s", actual.text, due.text);
            return;
        }
    }
}

static void check_follows(stc_auditor *a, const char *rule, const stc_span *span,
                          stc_span_kind kind) {
    stc_span_range earlier = siblings(a, *span, kind);
    if (earlier.count && span->start < earlier.items[0]->end)
        stc_audit_report(a, rule, "%s starts before %s ends", stc_name_span(span).text,
                         stc_name_span(earlier.items[0]).text);
}

static void check_within_stages(stc_auditor *a) {
    for (int i = 0; i < a->actions.count; i++) {
        const stc_span *span = a->actions.items[i];
        if (span->kind == STC_SPAN_FORWARD)
            continue;
        check_follows(a, span->kind == STC_SPAN_RECOMPUTE ? "recompute" : "data", span,
                      STC_SPAN_FORWARD);
        if (span->kind == STC_SPAN_WEIGHT_GRADIENT)
            check_follows(a, "data", span, STC_SPAN_INPUT_GRADIENT);
        if (span->kind != STC_SPAN_RECOMPUTE)
            check_follows(a, "recompute", span, STC_SPAN_RECOMPUTE);
    }
}

// All forwards, and then the backwards from the last micro-batch to the first.
static void check_gpipe(stc_auditor *a) {
    const stc_span *previous = NULL; // backward
    for (int i = 0; i < a->actions.count; i++) {
        const stc_span *span = a->actions.items[i];
        if (span->kind == STC_SPAN_RECOMPUTE)
            continue;
        if (previous &&
            (span->kind == STC_SPAN_FORWARD || span->micro_batch > previous->micro_batch))
            stc_audit_report(a, "gpipe",
                             "%s ran after %s, but GPipe's backwards come last, and last first",
                             stc_name_span(span).text, stc_name_span(previous).text);
        if (span->kind != STC_SPAN_FORWARD)
            previous = span;
    }
}

// ---- Recomputation ----

static void check_recomputations(stc_auditor *a) {
    const stc_trace_row *row = row_of(a);
    for (int i = 0; i < row->count; i++) {
        stc_action action = row->items[i];
        if (action.kind != STC_FORWARD)
            continue;
        stc_recompute mode = a->trace->recompute[action.stage];
        bool backward_is_next = i + 1 < row->count && row->items[i + 1].stage == action.stage &&
                                row->items[i + 1].micro_batch == action.micro_batch;
        bool due = (mode == STC_RECOMPUTE_ALWAYS ||
                    (mode == STC_RECOMPUTE_EXCEPT_LAST && !backward_is_next)) &&
                   a->trace->passes[a->pass].has_backward[action.stage] &&
                   stc_audit_has_rows(a, action.micro_batch);
        int count = siblings(a, span_for(a, action), STC_SPAN_RECOMPUTE).count;
        if (count != due)
            stc_audit_report(a, "recompute", "%dR%d ran %d times, but under %s it runs %s",
                             action.stage, action.micro_batch, count, stc_recompute_name(mode),
                             due ? "once" : "never");
    }
}

// ---- Activations ----

static int change_in_activations(stc_span_kind kind) {
    return (kind == STC_SPAN_FORWARD) -
           (kind == STC_SPAN_BACKWARD || kind == STC_SPAN_WEIGHT_GRADIENT);
}

// What the built-in schedule promises, whatever rows the trace gives for it.
static int promised_activations(const stc_auditor *a) {
    int ranks = a->trace->mesh.pp;
    if (is_schedule(a, "1f1b"))
        return ranks - stc_audit_coordinates(a).pp;
    if (is_schedule(a, "zb1p"))
        return ranks;
    if (is_schedule(a, "interleaved"))
        return a->trace->stages + ranks - 1;
    if (is_schedule(a, "zbv"))
        return 2 * ranks;
    return is_schedule(a, "vhalf") ? ranks + 2 : INT32_MAX;
}

static void check_activations(stc_auditor *a) {
    const stc_trace_row *row = row_of(a);
    int bound = 0, peak = 0;
    for (int i = 0, held = 0; i < row->count; i++) {
        held += change_in_activations(span_for(a, row->items[i]).kind);
        bound = held > bound ? held : bound;
    }
    bound = bound < promised_activations(a) ? bound : promised_activations(a);
    for (int i = 0, held = 0; i < a->actions.count; i++) {
        held += change_in_activations(a->actions.items[i]->kind);
        peak = held > peak ? held : peak;
    }
    if (peak > bound)
        stc_audit_report(a, "activations", "%d were in flight, but the schedule allows %d", peak,
                         bound);
    if (peak > a->result->peak_activations)
        a->result->peak_activations = peak;
}

void stc_audit_actions(stc_auditor *a) {
    check_counts(a);
    check_against_schedule(a);
    check_within_stages(a);
    if (is_schedule(a, "gpipe"))
        check_gpipe(a);
    check_recomputations(a);
    check_activations(a);
}
