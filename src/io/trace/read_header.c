#include "io/trace/trace.h"

#include "io/trace/fields.h"
#include "io/trace/header.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_NAME_BYTES = 16384,
    MOST_RANKS = 1 << 16,   // and as many stages
    MOST_ACTIONS = 1 << 21, // and as many values that cross between stages
    MOST_DIGITS = 9,        // a row is read again for each pass, so it may not be padded with zeros
};

// What is left of the limits on work. Every pass of every pipeline is checked against its schedule
// and its links, so a short header could otherwise ask for any amount.
typedef struct header_reader {
    stc_trace *trace;
    const json_t *schedules;
    int64_t actions_left;
    int64_t links_left;
} header_reader;

static const char *strategy_name(int number) {
    return stc_strategy_name((stc_strategy)number);
}

static const char *recompute_name(int number) {
    return stc_recompute_name((stc_recompute)number);
}

// Without a list, all stages have the run's mode.
static stc_status read_stage_modes(stc_trace *trace, const json_t *header) {
    stc_trace_fields m = {.object = header};
    const char *of_all = recompute_name(stc_trace_field_choice(&m, "recompute", recompute_name));
    STC_TRY(m.status);
    const json_t *list = json_object_get(header, "recompute_by_stage");
    STC_REQUIRE(!list || json_array_size(list) == (size_t)trace->stages,
                "\"recompute_by_stage\" must have one entry for each of the %d stages",
                trace->stages);
    trace->recompute = STC_NEW(&trace->heap, stc_recompute, trace->stages);
    for (int stage = 0; trace->recompute && stage < trace->stages; stage++) {
        const char *name = list ? json_string_value(json_array_get(list, (size_t)stage)) : of_all;
        int mode = 0;
        while (name && recompute_name(mode) && strcmp(recompute_name(mode), name) != 0)
            mode++;
        STC_REQUIRE(name && recompute_name(mode),
                    "\"recompute_by_stage\" must have the name of a mode for stage %d", stage);
        trace->recompute[stage] = (stc_recompute)mode;
    }
    return stc_heap_status(&trace->heap);
}

// Older traces have neither cp nor tp.
static int read_degree(stc_trace_fields *m, const char *key, int most) {
    return json_object_get(m->object, key) ? (int)stc_trace_field_integer(m, key, 1, most) : 1;
}

static stc_status read_layout(stc_trace *trace, const json_t *header) {
    STC_REQUIRE(json_integer_value(json_object_get(header, "version")) == STC_TRACE_VERSION,
                "\"version\" must be %d; give a file that --trace wrote", STC_TRACE_VERSION);
    stc_trace_fields m = {.object = header};
    const char *name = stc_trace_field_text(&m, "schedule");
    trace->schedule = stc_heap_string(&trace->heap, name);
    trace->built_in = stc_trace_field_truth(&m, "built_in");
    trace->mesh.pp = (int)stc_trace_field_integer(&m, "ranks", 1, MOST_RANKS);
    stc_mesh_sizes *mesh = &trace->mesh;
    mesh->dp = (int)stc_trace_field_integer(&m, "replicas", 1, MOST_RANKS / mesh->pp);
    mesh->cp = read_degree(&m, "cp", MOST_RANKS / mesh->pp / mesh->dp);
    mesh->tp = read_degree(&m, "tp", MOST_RANKS / mesh->pp / mesh->dp / mesh->cp);
    trace->stages = (int)stc_trace_field_integer(&m, "stages", trace->mesh.pp, MOST_RANKS);
    stc_sharding *sharding = &trace->sharding;
    sharding->strategy = (stc_strategy)stc_trace_field_choice(&m, "shard", strategy_name);
    sharding->no_forward_prefetch = !stc_trace_field_truth(&m, "forward_prefetch");
    sharding->backward_prefetch =
        (stc_prefetch)stc_trace_field_choice(&m, "backward_prefetch", stc_prefetch_name);
    sharding->prefetch_limit = stc_trace_field_index(&m, "prefetch_limit", INT32_MAX);
    STC_TRY(m.status);
    STC_REQUIRE(strlen(name) <= MOST_NAME_BYTES,
                "the schedule's name is longer than the limit of %d bytes", MOST_NAME_BYTES);

    trace->rank_of_stage = STC_NEW(&trace->heap, int, trace->stages);
    trace->first_stage = STC_NEW(&trace->heap, int, trace->mesh.pp);
    trace->next_stage = STC_NEW(&trace->heap, int, trace->stages);
    STC_TRY(stc_heap_status(&trace->heap));
    for (int stage = 0; stage < trace->stages; stage++)
        trace->rank_of_stage[stage] = -1;
    for (int rank = 0; rank < trace->mesh.pp; rank++)
        trace->first_stage[rank] = -1;
    return STC_OK;
}

static stc_status read_clocks(stc_trace *trace, const json_t *clocks) {
    int count = stc_mesh_rank_count(trace->mesh);
    STC_REQUIRE(json_array_size(clocks) == (size_t)count,
                "\"clocks\" must have one entry for each of the %d ranks", count);
    trace->clocks = STC_NEW(&trace->heap, stc_rank_clock, count);
    STC_TRY(stc_heap_status(&trace->heap));
    for (int rank = 0; rank < count; rank++) {
        stc_trace_fields m = {.object = json_array_get(clocks, (size_t)rank)};
        stc_rank_clock *clock = &trace->clocks[rank];
        clock->offset =
            1e-9 * (double)stc_trace_field_integer(&m, "offset_ns", INT64_MIN, INT64_MAX);
        clock->uncertainty =
            1e-9 * (double)stc_trace_field_integer(&m, "uncertainty_ns", 0, INT64_MAX);
        clock->lag = 1e-9 * (double)stc_trace_field_integer(&m, "lag_ns", 0, INT64_MAX);
        STC_TRY(stc_status_wrap(m.status, "the clock of rank %d", rank));
    }
    return STC_OK;
}

// Moves past a number below `count` and gives it, or gives -1.
static int take_index(const char **text, int count) {
    const char *first = *text;
    int index = 0;
    for (; **text >= '0' && **text <= '9' && *text - first < MOST_DIGITS; ++*text)
        index = 10 * index + (**text - '0');
    return *text > first && index < count ? index : -1;
}

// A pair such as "3F12" or "0>1", with its comma. Gives the place of its sign in `signs`, or -1.
static int take_pair(const char **text, const char *signs, const int counts[2], int out_pair[2]) {
    out_pair[0] = take_index(text, counts[0]);
    const char *sign = **text ? strchr(signs, *(*text)++) : NULL;
    out_pair[1] = take_index(text, counts[1]);
    if (!sign || out_pair[0] < 0 || out_pair[1] < 0 || (**text && *(*text)++ != ','))
        return -1;
    return (int)(sign - signs);
}

// `total` counts the schedule's actions.
static stc_status read_row(stc_trace *trace, const char *text, int rank, int micro_batches,
                           int64_t *total, stc_trace_row *row) {
    static const stc_action_kind kinds[] = {STC_FORWARD, STC_INPUT_GRADIENT, STC_WEIGHT_GRADIENT,
                                            STC_BACKWARD};
    STC_REQUIRE(text && *text, "row %d must be a string of actions", rank + 1);
    int64_t most = 3 * (int64_t)trace->stages * micro_batches;
    while (*text) {
        int pair[2];
        int kind = take_pair(&text, "FIWB", (int[]){trace->stages, micro_batches}, pair);
        STC_REQUIRE(kind >= 0 && *total < most, "row %d, column %d is no action of this layout",
                    rank + 1, row->count + 1);
        int *owner = &trace->rank_of_stage[pair[0]];
        STC_REQUIRE(*owner < 0 || *owner == rank, "stage %d is in two rows", pair[0]);
        *owner = rank;
        ++*total;
        if (!STC_PUSH(&trace->heap, row, (stc_action){pair[0], kinds[kind], pair[1]}))
            return stc_out_of_memory();
    }
    return STC_OK;
}

static stc_status read_schedule(header_reader *r, int pass) {
    stc_trace *trace = r->trace;
    int micro_batches = trace->passes[pass].micro_batches;
    if (pass && trace->passes[pass - 1].micro_batches == micro_batches) {
        trace->rows[pass] = trace->rows[pass - 1];
        return STC_OK;
    }
    char key[16];
    snprintf(key, sizeof key, "%d", micro_batches);
    const json_t *texts = json_object_get(r->schedules, key);
    STC_REQUIRE(json_array_size(texts) == (size_t)trace->mesh.pp,
                "\"schedules\" must have %d rows under \"%s\"", trace->mesh.pp, key);
    stc_trace_row *rows = STC_NEW(&trace->heap, stc_trace_row, trace->mesh.pp);
    STC_TRY(stc_heap_status(&trace->heap));
    trace->rows[pass] = rows;
    int64_t total = 0;
    for (int rank = 0; rank < trace->mesh.pp; rank++)
        STC_TRY(read_row(trace, json_string_value(json_array_get(texts, (size_t)rank)), rank,
                         micro_batches, &total, &rows[rank]));
    for (int stage = 0; stage < trace->stages; stage++)
        STC_REQUIRE(trace->rank_of_stage[stage] >= 0, "stage %d is in no row", stage);
    return STC_OK;
}

static stc_status read_flags(stc_trace *trace, const json_t *object, const char *key, int count,
                             const char *noun, const bool **out_flags) {
    stc_trace_fields m = {.object = object};
    const char *digits = stc_trace_field_text(&m, key);
    STC_TRY(m.status);
    STC_REQUIRE(strspn(digits, "01") == (size_t)count && !digits[count],
                "\"%s\" must have a 0 or a 1 for each %s", key, noun);
    bool *flags = STC_NEW(&trace->heap, bool, count);
    for (int i = 0; flags && i < count; i++)
        flags[i] = digits[i] == '1';
    *out_flags = flags;
    return stc_heap_status(&trace->heap);
}

static stc_status read_links(header_reader *r, const char *links_text, stc_timeline_pass *pass) {
    stc_trace *trace = r->trace;
    STC_LIST(stc_stage_link) links = {0};
    while (*links_text) {
        int pair[2];
        int sign = take_pair(&links_text, ">", (int[]){trace->stages, trace->stages}, pair);
        STC_REQUIRE(sign == 0 && pair[0] != pair[1], "link %d must join two stages, as 0>1",
                    links.count + 1);
        r->links_left -= (int64_t)pass->micro_batches * stc_trace_pipelines(trace);
        STC_REQUIRE(r->links_left >= 0, "more values cross between stages than the limit of %d",
                    MOST_ACTIONS);
        STC_PUSH(&trace->heap, &links, (stc_stage_link){pair[0], pair[1]});
    }
    pass->links = links.items;
    pass->link_count = links.count;
    return stc_heap_status(&trace->heap);
}

static stc_status read_pass(header_reader *r, const json_t *object, int index) {
    stc_trace *trace = r->trace;
    stc_timeline_pass *pass = &trace->passes[index];
    stc_trace_fields m = {.object = object};
    pass->step = stc_trace_field_integer(&m, "step", 0, INT64_MAX);
    pass->micro_batches = (int)stc_trace_field_integer(&m, "micro_batches", 1, MOST_ACTIONS);
    pass->last_micro_batch = stc_trace_field_index(&m, "last_micro_batch", pass->micro_batches);
    pass->last_replicas = (int)stc_trace_field_integer(&m, "last_replicas", 1, trace->mesh.dp);
    pass->updated = stc_trace_field_truth(&m, "updated");
    const char *links = stc_trace_field_text(&m, "links");
    STC_TRY(m.status);
    int64_t forwards = (int64_t)pass->micro_batches * trace->stages;
    r->actions_left -= 2 * forwards * stc_trace_pipelines(trace);
    STC_REQUIRE(r->actions_left >= 0,
                "there are more actions than the limit of %d; record fewer steps", MOST_ACTIONS);
    STC_TRY(read_flags(trace, object, "has_backward", trace->stages, "stage", &pass->has_backward));
    if (json_object_get(object, "empty"))
        STC_TRY(
            read_flags(trace, object, "empty", pass->micro_batches, "micro-batch", &pass->empty));
    STC_TRY(read_links(r, links, pass));
    return read_schedule(r, index);
}

stc_status stc_trace_take_header(stc_trace *trace, const json_t *header) {
    STC_TRY(read_layout(trace, header));
    const json_t *passes = json_object_get(header, "passes");
    trace->pass_count = (int)json_array_size(passes);
    STC_REQUIRE(trace->pass_count, "the trace is empty; record one with --trace");
    STC_TRY(read_clocks(trace, json_object_get(header, "clocks")));
    trace->passes = STC_NEW(&trace->heap, stc_timeline_pass, trace->pass_count);
    trace->rows = STC_NEW(&trace->heap, const stc_trace_row *, trace->pass_count);
    STC_TRY(stc_heap_status(&trace->heap));
    header_reader r = {trace, json_object_get(header, "schedules"), MOST_ACTIONS, MOST_ACTIONS};
    for (int pass = 0; pass < trace->pass_count; pass++)
        STC_TRY(stc_status_wrap(read_pass(&r, json_array_get(passes, (size_t)pass), pass),
                                "pass %d", pass));
    for (int stage = trace->stages - 1; stage >= 0; stage--) {
        int *first = &trace->first_stage[trace->rank_of_stage[stage]];
        trace->next_stage[stage] = *first;
        *first = stage;
    }
    return read_stage_modes(trace, header);
}
