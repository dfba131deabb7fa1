#include "train/anomaly.h"

#include <stagecoach/consensus.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

stc_status stc_anomaly_detector_start(stc_anomaly_detector *detector, int ranks, stc_heap *heap) {
    detector->logs.by_rank = STC_NEW(heap, stc_anomaly_log, ranks);
    detector->counts = STC_NEW(heap, int64_t, ranks);
    STC_TRY(stc_heap_status(heap));
    detector->ranks = ranks;
    return STC_OK;
}

void stc_anomaly_detector_reset(stc_anomaly_detector *detector) {
    detector->micro_batches = detector->logs.pass = 0;
    for (int rank = 0; rank < detector->ranks; rank++)
        detector->logs.by_rank[rank].count = 0;
}

void stc_anomaly_detector_clear(stc_anomaly_detector *detector) {
    for (int rank = 0; rank < detector->ranks; rank++)
        stc_anomaly_log_clear(&detector->logs.by_rank[rank]);
}

stc_anomaly_logs *stc_anomaly_begin_pass(stc_anomaly_detector *detector, int64_t micro_batches) {
    if (!detector->ranks)
        return NULL;
    detector->logs.pass++;
    detector->logs.first_micro_batch = detector->micro_batches;
    detector->micro_batches += micro_batches;
    return &detector->logs;
}

// ---- All ranks' logs ----

typedef struct search {
    stc_anomaly_kind where;
    stc_anomaly *all; // `each` for every rank; those that a rank lacks are zero, and so finite
    int64_t each;
    const stc_anomaly **passed; // sorted by link
    int64_t passed_count;
    const stc_anomaly **followed; // by origin: where its link has led
} search;

static int compare_links(const stc_anomaly *a, const stc_anomaly *b) {
    return memcmp(&a->link, &b->link, sizeof a->link);
}

static int compare_passed(const void *a, const void *b) {
    return compare_links(*(const stc_anomaly *const *)a, *(const stc_anomaly *const *)b);
}

static stc_status gather(stc_anomaly_detector *detector, stc_worker_threads *workers,
                         stc_heap *heap, search *s) {
    for (int rank = 0; rank < detector->ranks; rank++)
        detector->counts[rank] = detector->logs.by_rank[rank].count;
    STC_TRY(stc_worker_threads_gather(workers, "the counts of anomalies", detector->counts,
                                      sizeof *detector->counts));
    s->each = 1;
    for (int rank = 0; rank < detector->ranks; rank++)
        s->each = stc_max(s->each, detector->counts[rank]);
    int64_t total = s->each * detector->ranks;
    s->all = STC_NEW(heap, stc_anomaly, total);
    s->passed = STC_NEW(heap, const stc_anomaly *, total);
    s->followed = STC_NEW(heap, const stc_anomaly *, total);
    STC_TRY(stc_group_settle(stc_worker_threads_world(workers), stc_heap_status(heap)));
    for (int rank = 0; rank < detector->ranks; rank++) {
        const stc_anomaly_log *log = &detector->logs.by_rank[rank];
        for (int64_t i = 0; i < log->count; i++)
            s->all[rank * s->each + i] = log->items[i];
    }
    STC_TRY(stc_worker_threads_gather(workers, "the anomalies", s->all,
                                      s->each * (int64_t)sizeof *s->all));
    for (int64_t i = 0; i < total; i++)
        if (s->all[i].kind == STC_ANOMALY_PASSED)
            s->passed[s->passed_count++] = &s->all[i];
    qsort(s->passed, (size_t)s->passed_count, sizeof *s->passed, compare_passed);
    return STC_OK;
}

// ---- Following them back ----

// A head may give its loss in the backward, by the kernel that gives its gradient.
static bool is_in_gradient(const search *s, const stc_anomaly *origin) {
    return origin->in_gradient && s->where == STC_ANOMALY_IN_GRADIENT;
}

// The forward goes up the layers and the backward down, each on all micro-batches at once.
static const stc_anomaly *earlier(const search *s, const stc_anomaly *a, const stc_anomaly *b) {
    if (!a)
        return b;
    int64_t keys[2][6];
    for (int i = 0; i < 2; i++) {
        const stc_anomaly *x = i ? b : a;
        bool backward = is_in_gradient(s, x);
        const int64_t key[] = {x->finiteness != STC_HAS_NAN,
                               backward,
                               backward ? -x->layer : x->layer,
                               x->node,
                               x->micro_batch,
                               x->rank};
        memcpy(keys[i], key, sizeof key);
    }
    int at = 0;
    while (at + 1 < STC_COUNT(keys[0]) && keys[0][at] == keys[1][at])
        at++;
    return keys[1][at] < keys[0][at] ? b : a;
}

static int64_t first_passed(const search *s, const stc_anomaly *origin) {
    int64_t low = 0, high = s->passed_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (compare_links(s->passed[middle], origin) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The origin that `of` refers to in its rank's log, or the first that that one's link leads to.
static const stc_anomaly *follow(const search *s, const stc_anomaly *of) {
    int64_t index = (of - s->all) / s->each * s->each + of->origin;
    const stc_anomaly *origin = &s->all[index], *first = NULL;
    if (s->followed[index])
        return s->followed[index];
    s->followed[index] = origin;
    for (int64_t i = first_passed(s, origin);
         i < s->passed_count && compare_links(s->passed[i], origin) == 0; i++)
        if (s->passed[i]->finiteness == origin->finiteness)
            first = earlier(s, first, follow(s, s->passed[i]));
    return s->followed[index] = first ? first : origin;
}

// ---- The message ----

typedef struct origin_text {
    char text[512];
} origin_text;

static origin_text describe(const search *s, const stc_model *model, const stc_anomaly *origin) {
    bool backward = is_in_gradient(s, origin);
    char op[128] = "", rows[48] = "";
    if (*origin->op)
        snprintf(op, sizeof op, "%s%s", backward ? "the gradient of " : "", origin->op);
    else if (backward)
        snprintf(op, sizeof op, "a sum of gradients");
    if (origin->first_row >= 0)
        snprintf(rows, sizeof rows, " from row %" PRId64, origin->first_row);
    origin_text out;
    snprintf(out.text, sizeof out.text,
             "%s%s%s, in the %s of layer '%.128s' (stage %d, rank %d, micro-batch %" PRId64 "%s)",
             origin->input, *origin->input && *op ? ", as read by " : "", op,
             backward ? "backward" : "forward", stc_model_layer_name(model, origin->layer),
             origin->stage, origin->rank, origin->micro_batch, rows);
    return out;
}

static stc_status append_origin(const search *s, int ranks, const stc_model *model,
                                stc_status error) {
    const stc_anomaly *first = NULL;
    for (const stc_anomaly *each = s->all; each < s->all + s->each * ranks; each++)
        if (each->kind == s->where)
            first = earlier(s, first, follow(s, each));
    if (!first)
        return stc_status_append(error,
                                 "; every op gave finite numbers, so only their sum overflowed");
    error = stc_status_append(error, "; the first %s came from %s",
                              first->finiteness == STC_HAS_NAN ? "NaN" : "infinity",
                              describe(s, model, first).text);
    return first->origin < 0 ? error
                             : stc_status_append(error, ", which got an infinity from %s",
                                                 describe(s, model, follow(s, first)).text);
}

stc_status stc_anomaly_explain(stc_anomaly_detector *detector, stc_anomaly_kind where,
                               stc_worker_threads *workers, const stc_model *model,
                               stc_status error) {
    if (!detector->ranks)
        return stc_status_append(error, "; a lower learning rate may help, and detect_anomaly "
                                        "(--detect-anomaly) names the op that gave it");
    stc_heap heap = {0};
    search s = {.where = where};
    stc_status obstacle = gather(detector, workers, &heap, &s);
    error = obstacle ? stc_status_append(error, "; its origin is not known: %s",
                                         stc_status_message(obstacle))
                     : append_origin(&s, detector->ranks, model, error);
    stc_status_free(obstacle);
    stc_heap_clear(&heap);
    return error;
}
