// What the timeline, the trace file, its audit and the drawings show of a layer's collectives.
#include "io/trace/recorded.h"
#include "train/layer_collectives/meshed_net.h"

#include <stagecoach/drawing.h>

#include <stdio.h>

SCRATCH_SUITE(collective_trace);

// Ranks 0 to 3 have layers 0 to 2. A micro-batch has one row, and the last round only one of them.
static stc_trainer *recorded_trainer(stc_recompute recompute) {
    stc_batch batch = meshed_batch(STC_F32, 3, NULL, 1);
    stc_trainer *trainer = net_trainer(
        meshed_net((meshed_options){.inner_axis = STC_AXIS_TP, .dtype = STC_F32}), batch,
        (stc_trainer_options){.ranks = 2,
                              .replicas = 2,
                              .tensor_parallel = 2,
                              .layers_per_stage = (int[]){3, 3},
                              .stage_count = 2,
                              .scheduler = stc_scheduler_find("1f1b"),
                              .recompute = recompute,
                              .sharding.strategy = STC_SHARD_FULL});
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    return trainer;
}

// As "F 1F ALL_GATHER dp, ": the action, the layer and its phase, the kind and the axis.
static const char *list_collectives(stc_timeline timeline, int rank, int micro_batch) {
    enum { BYTES = 2048 };
    char *text = lasting(BYTES);
    for (const stc_span *span = timeline.spans; span < timeline.spans + timeline.count; span++)
        if (span->rank == rank && span->micro_batch == micro_batch &&
            stc_span_is_layer_collective(span->kind))
            snprintf(text + strlen(text), BYTES - strlen(text), "%s %d%s %s %s, ",
                     stc_span_kind_name(span->during), span->layer, stc_span_kind_name(span->phase),
                     stc_span_kind_name(span->kind), stc_mesh_axis_name(span->axis));
    return text;
}

Test(collective_trace, every_rank_shows_each_collective_of_its_layers_also_without_rows) {
    const char *expected =
        "F 1F ALL_GATHER dp, F 1F REDUCE_SCATTER dp, F 2F ALL_REDUCE tp, "
        "B 2I ALL_REDUCE tp, B 2W ALL_GATHER tp, B 1I ALL_GATHER dp, B 1I REDUCE_SCATTER dp, ";
    stc_trainer *trainer = recorded_trainer(STC_RECOMPUTE_NEVER);
    stc_timeline timeline = stc_trainer_timeline(trainer);
    for (int rank = 0; rank < 4; rank++)
        cr_expect_str_eq(list_collectives(timeline, rank, 1), expected, "%s",
                         list_collectives(timeline, rank, 1));
    save_trace(trainer);

    stc_trace *trace = NULL;
    EXPECT_OK(stc_trace_read(TRACE_FILE, &trace));
    timeline = stc_trace_describe(trace).timeline;
    cr_expect_str_eq(list_collectives(timeline, 3, 1), expected);
    cr_expect(timeline.pp == 2 && timeline.dp == 2 && timeline.cp == 1 && timeline.tp == 2);
    cr_expect(stc_timeline_coordinate(timeline, 5, STC_AXIS_PP) == 1 &&
              stc_timeline_coordinate(timeline, 5, STC_AXIS_DP) == 0 &&
              stc_timeline_coordinate(timeline, 5, STC_AXIS_TP) == 1);
    for (const stc_span *span = timeline.spans; span < timeline.spans + timeline.count; span++)
        cr_expect(!stc_span_is_transfer(span->kind) || span->peer == (span->rank ^ 4));
    cr_expect(strstr(contents_of(TRACE_FILE, NULL), "rank 5 (pipeline rank 1, replica 0, tp 1)"));
    stc_trace_destroy(trace);
}

Test(collective_trace, recomputation_shows_those_that_it_runs_again) {
    stc_trainer *trainer = recorded_trainer(STC_RECOMPUTE_ALWAYS);
    const char *listed = list_collectives(stc_trainer_timeline(trainer), 0, 0);
    cr_expect(strstr(listed, " 1R ALL_GATHER dp, ") && strstr(listed, " 2R ALL_REDUCE tp, "), "%s",
              listed);
    stc_trainer_destroy(trainer);
}

static void reduce_copies(net_context *c, stc_tuple *tuple) {
    enum { COPIES = 3000 };
    stc_graph *g = c->graph;
    stc_value wide =
        stc_linear(g, tuple->values[0],
                   stc_fill(g, STC_TYPE(STC_F32, (int64_t)COPIES * WIDTH, WIDTH), 1), STC_ABSENT);
    wide = stc_add(g, wide, stc_cast(g, stc_mesh_coordinate(g, STC_AXIS_TP), STC_F32));
    wide = stc_all_reduce(g, stc_mesh_group(g, STC_AXIS_TP), stc_detach(g, wide), STC_SUM);
    net_loss(c, "wide", stc_sum(g, wide), STC_PER_ROW, NULL);
}

// An all-reduce of two rows is large enough for two exchanges, and that of one row is not.
Test(collective_trace, one_program_serves_shapes_with_different_counts_of_them) {
    net *n = dense_net(STC_F32, 1);
    net_add_layer(n, reduce_copies, 0);
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer *trainer =
        net_trainer(n, batch,
                    (stc_trainer_options){.ranks = 1,
                                          .tensor_parallel = 4,
                                          .micro_batch_rows = 2,
                                          .scheduler = stc_scheduler_find("1f1b")});
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    cr_expect_str_eq(list_collectives(stc_trainer_timeline(trainer), 3, 0),
                     "F 3F ALL_REDUCE tp, F 3F ALL_REDUCE tp, ");
    cr_expect_str_eq(list_collectives(stc_trainer_timeline(trainer), 3, 1), "F 3F ALL_REDUCE tp, ");
    save_trace(trainer);
    expect_clean("two shapes");
}

// ---- Damage ----

static json_t *trace, *events;

static void begin_damage(void) {
    save_trace(recorded_trainer(STC_RECOMPUTE_NEVER));
    expect_clean("before the damage");
    trace = load_trace();
    events = json_object_get(trace, "traceEvents");
}

// A rank's first event of that name.
static size_t place_of(int rank, const char *name) {
    for (size_t index = 0; index < json_array_size(events); index++) {
        const char *own = NULL;
        int pid = 0;
        if (!json_unpack(json_array_get(events, index), "{ss si}", "name", &own, "pid", &pid) &&
            pid == rank && strcmp(own, name) == 0)
            return index;
    }
    cr_assert_fail("rank %d has no %s", rank, name);
    return 0;
}

static json_t *event(int rank, const char *name) {
    return json_array_get(events, place_of(rank, name));
}

static double time_of(const json_t *timed, const char *key) {
    return json_number_value(json_object_get(timed, key));
}

// Whether the audit of the damaged trace has such a violation.
static bool is_caught(const char *rule, const char *words) {
    stc_audit audit = {0};
    store_trace(json_deep_copy(trace));
    EXPECT_OK(try_audit(&audit));
    for (int i = 0; i < audit.listed; i++)
        if (strcmp(audit.violations[i].rule, rule) == 0 &&
            strstr(audit.violations[i].message, words))
            return true;
    return false;
}

static void expect_caught(const char *rule, const char *words) {
    cr_expect(is_caught(rule, words), "no %s: %s", rule, words);
    json_decref(trace);
}

Test(collective_trace, the_audit_catches_a_rank_that_leaves_one_out) {
    begin_damage();
    json_array_remove(events, place_of(1, "ALL_REDUCE tp"));
    expect_caught("collectives", "ALL_REDUCE along tp in layer 2 of 0F0 ran where rank 1 has "
                                 "ALL_GATHER along dp in layer 1 of 0F1");
}

// Each axis alone is still in order, and both ranks of the tp group agree.
Test(collective_trace, and_replicas_that_take_two_axes_in_different_orders) {
    begin_damage();
    for (int rank = 2; rank < 4; rank++) {
        json_t *a = event(rank, "REDUCE_SCATTER dp"), *b = event(rank, "ALL_REDUCE tp");
        json_t *kept = json_incref(json_object_get(a, "args"));
        json_object_set(a, "args", json_object_get(b, "args"));
        json_object_set_new(b, "args", kept);
    }
    expect_caught(
        "collectives",
        "REDUCE_SCATTER along dp in layer 1 of 0F0 ran where rank 2 has ALL_REDUCE along tp");
}

Test(collective_trace,
     and_one_that_ends_before_another_rank_begins_it_by_more_than_the_clocks_allow) {
    begin_damage();
    json_t *early = event(0, "ALL_REDUCE tp"), *late = event(1, "ALL_REDUCE tp");
    json_object_set_new(late, "ts", json_real(time_of(late, "ts") + time_of(late, "dur")));
    json_object_set_new(late, "dur", json_real(0));
    json_object_set_new(early, "dur", json_real(0));
    const char *words = "ALL_REDUCE along tp in layer 2 of 0F0 ends on rank 0 ";
    cr_expect(is_caught("collectives", words));
    json_t *clocks = json_object_get(json_object_get(trace, "otherData"), "clocks");
    json_object_set_new(json_array_get(clocks, 1), "uncertainty_ns",
                        json_integer(INT64_C(1000000000000)));
    cr_expect_not(is_caught("collectives", words));
    json_decref(trace);
}

Test(collective_trace, and_one_that_outlasts_its_action_and_overlaps_the_next) {
    begin_damage();
    json_object_set_new(event(0, "ALL_GATHER dp"), "dur", json_real(1e9));
    cr_expect(is_caught("overlap", "REDUCE_SCATTER along dp in layer 1 of 0F0 starts before"));
    expect_caught("collectives", "ALL_GATHER along dp in layer 1 of 0F0 lies outside its action");
}

Test(collective_trace, and_a_mesh_in_which_their_groups_would_have_one_rank) {
    begin_damage();
    json_t *header = json_object_get(trace, "otherData");
    json_object_set_new(header, "cp", json_integer(2));
    json_object_set_new(header, "tp", json_integer(1));
    expect_caught("collectives", "along tp, where it has no peer");
}

Test(collective_trace, and_a_cp_rank_that_lacks_one_of_fsdps) {
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    stc_trainer *trainer =
        net_trainer(dense_net(STC_F32, 2), batch,
                    (stc_trainer_options){
                        .ranks = 1, .context_parallel = 2, .sharding.strategy = STC_SHARD_FULL});
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    save_trace(trainer);
    expect_clean("before the damage");
    trace = load_trace();
    events = json_object_get(trace, "traceEvents");
    size_t place = place_of(1, "GATHER");
    json_array_remove(events, place);
    json_array_remove(events, place);
    expect_caught("once", " on rank 1");
}

Test(collective_trace, one_along_pp_and_a_mesh_that_has_other_ranks_than_the_clocks_are_refused) {
    begin_damage();
    stc_audit audit;
    json_object_set_new(json_object_get(event(0, "ALL_GATHER dp"), "args"), "axis",
                        json_string("pp"));
    store_trace(json_deep_copy(trace));
    EXPECT_ERROR(try_audit(&audit), STC_INVALID, "\"axis\" must be one of the names");
    json_object_set_new(json_object_get(trace, "otherData"), "tp", json_integer(4));
    store_trace(trace);
    EXPECT_ERROR(try_audit(&audit), STC_INVALID, "one entry for each of the 16 ranks");
}

Test(collective_trace, a_file_from_before_cp_and_tp_still_passes) {
    record_dense(2, 4, (stc_trainer_options){.ranks = 2, .replicas = 2});
    trace = load_trace();
    json_t *header = json_object_get(trace, "otherData");
    cr_assert(!json_object_del(header, "cp") && !json_object_del(header, "tp"));
    store_trace(trace);
    cr_expect_eq(expect_clean("an old file").collective_share, 0);
}

// ---- Drawings ----

Test(collective_trace, drawings_have_the_ranks_coordinates_and_their_collectives) {
    stc_span spans[4];
    for (int rank = 0; rank < 2; rank++) {
        spans[rank] = (stc_span){.kind = STC_SPAN_FORWARD, .rank = rank, .step = 1, .end = 0.4};
        spans[2 + rank] = (stc_span){.kind = STC_SPAN_ALL_REDUCE,
                                     .rank = rank,
                                     .step = 1,
                                     .start = 0.1 * (1 + rank),
                                     .end = 0.3,
                                     .layer = 7,
                                     .axis = STC_AXIS_TP};
    }
    stc_drawing drawing = {.timeline = {spans, 4, .pp = 1, .dp = 1, .cp = 1, .tp = 2}};
    FILE *file = fopen("drawing.txt", "w");
    cr_assert(file);
    stc_drawing_print(&drawing, file, 40, false);
    fclose(file);
    cr_expect_str_eq(contents_of("drawing.txt", NULL), "step 1, 2 ranks, 400 ms, bubble 0.0%\n"
                                                       "0 tp0 |F0------~~~~~~~~~~~~~~~~--------|\n"
                                                       "1 tp1 |F0--------------~~~~~~~~--------|\n"
                                                       "F forward, ~ collective, . idle\n");
    EXPECT_OK(stc_drawing_save_svg(&drawing, "drawing.svg"));
    const char *svg = contents_of("drawing.svg", NULL);
    cr_expect(strstr(svg, ">tp1</text>") &&
              strstr(svg, "all-reduce along tp in layer 7, stage 0, micro-batch 0: 100 ms"));
}
