#include "io/trace/audit.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// So that one fault with many consequences hides no other.
enum { LISTED_OF_A_RULE = 8 };

void stc_audit_report(stc_auditor *a, const char *rule, const char *format, ...) {
    stc_audit *result = a->result;
    int alike = 0;
    for (int i = 0; i < result->listed; i++)
        alike += strcmp(result->violations[i].rule, rule) == 0;
    result->violation_count++;
    if (alike == LISTED_OF_A_RULE || result->listed == STC_LISTED_VIOLATIONS)
        return;
    stc_violation *violation = &result->violations[result->listed++];
    *violation = (stc_violation){rule, a->trace->passes[a->pass].step, a->rank, ""};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(violation->message, sizeof violation->message, format, arguments);
    va_end(arguments);
}

stc_span_name stc_name_span(const stc_span *span) {
    stc_span_name name;
    if (span->stage < 0)
        snprintf(name.text, sizeof name.text, "%s", stc_span_kind_name(span->kind));
    else
        snprintf(name.text, sizeof name.text, "%d%s%d", span->stage, stc_span_kind_name(span->kind),
                 span->micro_batch);
    return name;
}

bool stc_audit_has_rows(const stc_auditor *a, int micro_batch) {
    const stc_timeline_pass *pass = &a->trace->passes[a->pass];
    if (pass->empty && pass->empty[micro_batch])
        return false;
    return micro_batch != pass->last_micro_batch ||
           stc_audit_coordinates(a).dp < pass->last_replicas;
}

static bool has_any_rows(const stc_auditor *a) {
    for (int micro_batch = 0; micro_batch < a->trace->passes[a->pass].micro_batches; micro_batch++)
        if (stc_audit_has_rows(a, micro_batch))
            return true;
    return false;
}

// ---- Finding spans ----

enum { BY_RANK = 2, BY_KIND = 6 }; // how many keys count

static int compare_keys(const stc_span *a, const stc_span *b, int keys) {
    const int differences[] = {a->pass - b->pass,
                               a->rank - b->rank,
                               a->stage - b->stage,
                               a->micro_batch - b->micro_batch,
                               (int)a->during - (int)b->during,
                               (int)a->kind - (int)b->kind};
    for (int key = 0; key < keys; key++)
        if (differences[key])
            return differences[key];
    return 0;
}

// A GPU may give several spans one time, and those keep the order of the file.
static int compare_times(const stc_span *a, const stc_span *b) {
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : (a > b) - (a < b);
}

static int by_kind(const void *one, const void *other) {
    const stc_span *a = *(const stc_span *const *)one, *b = *(const stc_span *const *)other;
    int order = compare_keys(a, b, BY_KIND);
    return order ? order : compare_times(a, b);
}

static int by_time(const void *one, const void *other) {
    const stc_span *a = *(const stc_span *const *)one, *b = *(const stc_span *const *)other;
    int order = compare_keys(a, b, BY_RANK);
    return order ? order : compare_times(a, b);
}

// How many spans compare with `like` as less than `bar`.
static int count_below(stc_span_range range, const stc_span *like, int keys, int bar) {
    int low = 0, high = range.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (compare_keys(range.items[middle], like, keys) < bar)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static stc_span_range find(stc_span_range range, const stc_span *like, int keys) {
    int first = count_below(range, like, keys, 0);
    return (stc_span_range){range.items + first, count_below(range, like, keys, 1) - first};
}

stc_span_range stc_audit_find(const stc_auditor *a, stc_span like) {
    like.pass = a->pass;
    return find(a->sorted, &like, BY_KIND);
}

const stc_span *stc_audit_action(const stc_auditor *a, int rank, int stage, stc_span_kind kind,
                                 int micro_batch) {
    stc_span like = {.kind = kind, .rank = rank, .stage = stage, .micro_batch = micro_batch};
    stc_span_range found = stc_audit_find(a, like);
    like.kind = STC_SPAN_INPUT_GRADIENT;
    if (!found.count && kind == STC_SPAN_BACKWARD)
        found = stc_audit_find(a, like);
    return found.count ? found.items[0] : NULL;
}

// ---- A rank's compute stream ----

static void check_after(stc_auditor *a, const stc_span **latest, const stc_span *span) {
    if (*latest && span->start < (*latest)->end)
        stc_audit_report(a, "overlap", "%s starts %.3g s before %s ends", stc_name_span(span).text,
                         (*latest)->end - span->start, stc_name_span(*latest).text);
    if (!*latest || span->end >= (*latest)->end)
        *latest = span;
}

// The update needs every gradient, and so every reduction.
static void check_update(stc_auditor *a, const stc_span *update) {
    stc_span_range own = find(a->sorted, update, BY_RANK);
    for (int i = 0; i < own.count; i++)
        if (own.items[i] != update && own.items[i]->kind != STC_SPAN_UPDATE &&
            own.items[i]->end > update->start)
            stc_audit_report(a, "data", "the update starts before %s ends",
                             stc_name_span(own.items[i]).text);
}

// `latest` is what the rank has finished last, in any pass.
static void check_stream(stc_auditor *a, const stc_span **latest) {
    for (int i = 0; i < a->actions.count; i++)
        check_after(a, latest, a->actions.items[i]);
    stc_span_range updates = stc_audit_find(
        a, (stc_span){.kind = STC_SPAN_UPDATE, .rank = a->rank, .stage = -1, .micro_batch = -1});
    int expected = a->trace->passes[a->pass].updated;
    if (updates.count != expected)
        stc_audit_report(a, "once", "the update ran %d times, not %d", updates.count, expected);
    if (updates.count) {
        check_after(a, latest, updates.items[0]);
        check_update(a, updates.items[0]);
    }
}

// ---- Passes ----

static stc_status check_pass(stc_auditor *a, stc_span_range actions, stc_span_range collectives,
                             const stc_span **latest) {
    const stc_trace *trace = a->trace;
    const stc_timeline_pass *pass = &trace->passes[a->pass];
    for (int rank = 0; rank < stc_mesh_rank_count(trace->mesh); rank++)
        a->collectives[rank] =
            find(collectives, &(stc_span){.pass = a->pass, .rank = rank}, BY_RANK);
    for (a->rank = 0; a->rank < stc_mesh_rank_count(trace->mesh); a->rank++) {
        a->actions = find(actions, &(stc_span){.pass = a->pass, .rank = a->rank}, BY_RANK);
        STC_REQUIRE(a->actions.count || !has_any_rows(a),
                    "the trace is partial: rank %d has no action in step %" PRId64, a->rank,
                    pass->step);
        check_stream(a, &latest[a->rank]);
        stc_audit_actions(a);
        stc_audit_prefetch(a);
        stc_audit_collectives(a);
    }
    return stc_audit_links(a);
}

static void measure(stc_auditor *a, stc_span_range actions, stc_span_range collectives) {
    double busy = 0, communicating = 0, length = 0;
    for (int pass = 0; pass < a->trace->pass_count; pass++) {
        stc_span_range own = find(actions, &(stc_span){.pass = pass}, 1);
        double start = INFINITY, end = -INFINITY;
        for (int i = 0; i < own.count; i++) {
            start = fmin(start, own.items[i]->start);
            end = fmax(end, own.items[i]->end);
            busy += own.items[i]->end - own.items[i]->start;
        }
        length += end - start;
    }
    for (int i = 0; i < collectives.count; i++)
        communicating += collectives.items[i]->end - collectives.items[i]->start;
    double all = length * stc_mesh_rank_count(a->trace->mesh);
    a->result->collective_share = length > 0 ? communicating / all : 0;
    a->result->pass_seconds = length / a->trace->pass_count;
    a->result->bubble = length > 0 ? 1 - busy / all : 0;
}

static stc_status audit(stc_auditor *a, stc_heap *heap) {
    const stc_trace *trace = a->trace;
    a->sorted.items = STC_NEW(heap, const stc_span *, trace->spans.count);
    stc_span_range actions = {STC_NEW(heap, const stc_span *, trace->spans.count), 0};
    int ranks = stc_mesh_rank_count(trace->mesh);
    const stc_span **latest = STC_NEW(heap, const stc_span *, ranks);
    int collective_count = 0;
    for (int i = 0; i < trace->spans.count; i++)
        collective_count += stc_span_is_layer_collective(trace->spans.items[i].kind);
    stc_span_range collectives = {STC_NEW(heap, const stc_span *, collective_count), 0};
    a->collectives = STC_NEW(heap, stc_span_range, ranks);
    if (!a->sorted.items || !actions.items || !latest || !collectives.items || !a->collectives)
        return stc_out_of_memory();
    for (int i = 0; i < trace->spans.count; i++) {
        const stc_span *span = &trace->spans.items[i];
        a->sorted.items[a->sorted.count++] = span;
        if (span->kind < STC_SPAN_UPDATE)
            actions.items[actions.count++] = span;
        if (stc_span_is_layer_collective(span->kind))
            collectives.items[collectives.count++] = span;
    }
    qsort((void *)a->sorted.items, (size_t)a->sorted.count, sizeof(const stc_span *), by_kind);
    qsort((void *)actions.items, (size_t)actions.count, sizeof(const stc_span *), by_time);
    qsort((void *)collectives.items, (size_t)collectives.count, sizeof(const stc_span *), by_time);
    for (a->pass = 0; a->pass < trace->pass_count; a->pass++)
        STC_TRY(check_pass(a, actions, collectives, latest));
    measure(a, actions, collectives);
    return STC_OK;
}

stc_status stc_trace_audit(const stc_trace *trace, stc_audit *out_audit) {
    stc_heap heap = {0};
    *out_audit = (stc_audit){0};
    stc_status status = audit(&(stc_auditor){.trace = trace, .result = out_audit}, &heap);
    stc_heap_clear(&heap);
    return status;
}
