// Collectives as parts of a graph: when they run, what they send, and what they refuse.
#include "collectives/conformance.h"
#include "support/probe.h"
#include "support/rig.h"
#include "support/spy.h"

#include <stdio.h>
#include <string.h>

static stc_group *unconnected(int size, int rank) {
    stc_group *group = NULL;
    EXPECT_OK(stc_group_create_unconnected(size, rank, &group));
    return group;
}

static void expect_type(const rig *r, stc_value value, const char *type) {
    stc_type_text text = stc_type_describe(stc_value_type(r->graph, value));
    cr_assert_str_eq(text.text, type);
}

Test(collectives, shapes_follow_with_no_data_and_no_transport) {
    stc_group *group = unconnected(4, 1);
    rig *r = rig_create(STC_F32, 1);
    stc_graph *g = r->graph;
    stc_value x = VARIABLE(r, 4, 8, 3);
    expect_type(r, stc_all_gather(g, group, x, 2), "f32[4, 8, 12]");
    expect_type(r, stc_reduce_scatter(g, group, x, STC_SUM, 1), "f32[4, 2, 3]");
    expect_type(r, stc_all_to_all(g, group, x, (int64_t[]){0, 1, 3, 0}, (int64_t[]){5, 1, 0, 1}),
                "f32[7, 8, 3]");
    stc_value y = stc_all_reduce(g, group, x, STC_MEAN);
    rig_differentiate(r, y);
    expect_type(r, stc_gradient(g, x), "f32[4, 8, 3]");
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){0});
    EXPECT_ERROR(stc_runner_forward(runner), STC_INVALID,
                 "cannot run on a group with no transport");
    stc_runner_destroy(runner);
    rig_destroy(r);
    stc_group_destroy(group);
}

#define REFUSED(expression, words)                                                                 \
    do {                                                                                           \
        rig *r = rig_create(STC_F32, 1);                                                           \
        stc_graph *g = r->graph;                                                                   \
        stc_value x = VARIABLE(r, 4, 6);                                                           \
        rig_differentiate(r, expression);                                                          \
        EXPECT_ERROR(stc_graph_status(g), STC_INVALID, words);                                     \
        rig_destroy(r);                                                                            \
    } while (0)

Test(collectives, what_cannot_work_is_refused_as_it_is_recorded) {
    stc_group *group = unconnected(4, 1);
    REFUSED(stc_all_reduce(g, group, x, STC_MAXIMUM),
            "an all-reduce of minima or maxima, which has none");
    REFUSED(stc_reduce_scatter(g, group, x, STC_MINIMUM, 0), "minima or maxima");
    REFUSED(stc_reduce_scatter(g, group, x, STC_SUM, 1), "cannot cut axis 1 of f32[4, 6] into 4");
    REFUSED(stc_all_gather(g, group, x, 2), "has no axis 2");
    REFUSED(stc_all_gather(g, NULL, x, 0), "a group that this rank belongs to");
    REFUSED(stc_add(g, x, stc_all_reduce(g, group, stc_range(g, 3), STC_MEAN)),
            "a mean needs a real dtype");
    REFUSED(stc_all_to_all(g, group, x, (int64_t[]){1, 1, 1, 0}, (int64_t[]){1, 1, 1, 1}),
            "send all 4 entries");
    REFUSED(stc_broadcast(g, group, x, 4), "names rank 4, in a group of 4");
    REFUSED(stc_send(g, group, x, 1), "rank 1 cannot transfer f32[4, 6] with rank 1");
    stc_group_destroy(group);
}

Test(group, a_mesh_has_neighbours_in_its_rows_and_bad_lists_are_refused) {
    stc_group *world = unconnected(6, 5);
    stc_group *row = NULL, *column = NULL, *none = world;
    EXPECT_OK(stc_group_mesh(world, 3, &row, &column));
    cr_assert(stc_group_size(row) == 3 && stc_group_rank(row) == 2);
    cr_assert(stc_group_size(column) == 2 && stc_group_rank(column) == 1);
    EXPECT_OK(stc_group_select(world, (int[]){0, 1}, 2, &none));
    cr_assert_null(none);
    EXPECT_ERROR(stc_group_mesh(world, 4, &none, &none), STC_INVALID,
                 "6 ranks do not make rows of 4");
    EXPECT_ERROR(stc_group_select(world, (int[]){1, 1}, 2, &none), STC_INVALID,
                 "rank 1 is listed twice");
    EXPECT_ERROR(stc_group_select(world, (int[]){6}, 1, &none), STC_INVALID, "has no rank 6");
    stc_group_destroy(world);
    stc_group_destroy(row);
    stc_group_destroy(column);
}

// A graph of one input, which holds this rank's number plus one.
typedef struct example {
    stc_value (*record)(stc_graph *g, stc_group *world, spy *s, stc_value x);
    double y[6], dx[6]; // by rank
    char seen[256];     // by rank 0's transport
} example;

static stc_status record_compute(const probe *self, const stc_call *call) {
    (void)call;
    spy *s = self->context;
    s->events[s->count++] = (spy_event){.label.text = "compute"};
    return STC_OK;
}

// As "gather compute (gather)", with the waits in brackets.
static void tell(const spy *s, char *text, size_t size) {
    static const char *const names[] = {"compute", "", "", "", "gather", "scatter", "reduce"};
    for (const spy_event *event = s->events; event < s->events + s->count; event++)
        snprintf(text + strlen(text), size - strlen(text), event->waiting ? "%s(%s)" : "%s%s",
                 event == s->events ? "" : " ", names[event->label.collective]);
}

static stc_status run_example(stc_group *world, spy *s, void *context) {
    example *p = context;
    int rank = stc_group_rank(world);
    double number = rank + 1;
    stc_graph *g = NULL;
    stc_runner *runner = NULL;
    STC_TRY(stc_graph_create(NULL, &g));
    stc_value x = stc_input(g, STC_INPUT_VARIABLE, STC_TYPE(STC_F64, 1));
    stc_value y = stc_sum(g, p->record(g, world, s, x));
    stc_differentiate(g, &(stc_root){.value = y}, 1);
    stc_tensor results[2];
    stc_status status =
        stc_runner_create(g, &(stc_runner_options){.outputs = &y, .output_count = 1}, &runner);
    if (!status && !(status = stc_runner_bind(runner, x, &number)) &&
        !(status = stc_runner_forward(runner)))
        status = stc_runner_backward(runner);
    for (int i = 0; !status && i < 2; i++)
        if (!(status = stc_runner_read(runner, i ? stc_gradient(g, x) : y, &results[i])))
            (i ? p->dx : p->y)[rank] = stc_tensor_get(&results[i], 0);
    if (rank == 0)
        tell(s, p->seen, sizeof p->seen);
    stc_runner_destroy(runner);
    stc_graph_destroy(g);
    return status;
}

static stc_value overlapped(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    stc_value gathered = stc_all_gather(g, world, x, 0);
    stc_all_reduce(g, world, stc_detach(g, x), STC_SUM);
    stc_value other =
        apply_probe(g, (probe){.notify = record_compute, .context = s}, stc_detach(g, x));
    return stc_add(g, gathered, stc_sum(g, other));
}

Test(collectives, one_is_waited_for_at_its_first_use_and_runs_even_with_none) {
    example p = {.record = overlapped};
    EXPECT_OK(run_spied_ranks(2, run_example, &p));
    cr_assert_str_eq(p.seen,
                     "gather reduce compute (gather) (reduce) reduce (reduce) scatter (scatter)");
}

static stc_value twenty_at_once(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    stc_value values[20];
    for (int i = 0; i < 20; i++)
        values[i] = i == 3 ? stc_range(g, 2) : stc_scale(g, x, i);
    stc_all_gather_coalesced(g, world, values, 20, NULL, values);
    // The ranks use different results of each exchange.
    int rank = stc_group_rank(world);
    return stc_add(g, values[1 + rank], values[18 + rank]);
}

Test(collectives, coalesced_tensors_share_exchanges_in_both_directions) {
    example p = {.record = twenty_at_once};
    EXPECT_OK(run_spied_ranks(2, run_example, &p));
    cr_assert_str_eq(p.seen, "gather gather (gather) (gather) scatter scatter (scatter) (scatter)");
    cr_assert(p.y[0] == 3 * 19 && p.y[1] == 3 * 21 && p.dx[0] == 40 && p.dx[1] == 40);
}

static stc_value checkpointed(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    stc_checkpoint_begin(g);
    stc_value gathered = stc_all_gather(g, world, x, 0);
    stc_value squares = stc_multiply(g, gathered, gathered);
    stc_checkpoint_end(g);
    return squares;
}

Test(collectives, a_checkpoint_gathers_again_for_its_backward) {
    example p = {.record = checkpointed};
    EXPECT_OK(run_spied_ranks(3, run_example, &p));
    cr_assert_str_eq(p.seen, "gather (gather) gather (gather) scatter (scatter)");
    cr_assert(p.y[0] == 1 + 4 + 9 && p.dx[0] == 3 * 2 && p.dx[2] == 3 * 6);
}

// Rank r has x = r + 1, and the losses are x on rank 0 and x + y * y on the others.
static stc_value read_by_others(stc_graph *g, stc_group *world, stc_value x, stc_value y) {
    stc_value squares = stc_sum(g, stc_multiply(g, y, y));
    return stc_group_rank(world) == 0 ? x : stc_add(g, x, squares);
}

static stc_value unread_sum(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    return read_by_others(g, world, x, stc_all_reduce(g, world, x, STC_SUM));
}

static stc_value unread_broadcast(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    return read_by_others(g, world, x, stc_broadcast(g, world, x, 0));
}

static stc_value unread_in_checkpoints(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    stc_checkpoint_begin(g);
    stc_checkpoint_begin(g);
    stc_value gathered = stc_scale(g, stc_all_gather(g, world, x, 0), 2);
    stc_checkpoint_end(g);
    stc_value halved = stc_scale(g, gathered, 0.5);
    stc_checkpoint_end(g);
    return read_by_others(g, world, x, halved);
}

static stc_value unread_receive(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    if (stc_group_rank(world) == 1)
        return stc_join(g, x, stc_send(g, world, x, 0));
    stc_receive(g, world, stc_value_type(g, x), 1, true);
    return x;
}

static stc_value unread_maximum(stc_graph *g, stc_group *world, spy *s, stc_value x) {
    (void)s;
    stc_all_reduce(g, world, x, STC_MAXIMUM);
    return x;
}

Test(collectives, a_rank_whose_loss_does_not_read_a_result_still_takes_part_in_its_backward) {
    static const struct {
        example example;
        double dx[2];
    } cases[] = {
        {{.record = unread_sum}, {1 + 2 * 3, 1 + 2 * 3}},
        {{.record = unread_broadcast}, {1 + 2 * 1, 1}},
        {{.record = unread_in_checkpoints}, {1 + 2 * 1, 1 + 2 * 2}},
        {{.record = unread_receive}, {1, 1}},
        {{.record = unread_maximum}, {1, 1}},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        example p = cases[i].example;
        EXPECT_OK(run_spied_ranks(2, run_example, &p));
        cr_expect(p.dx[0] == cases[i].dx[0] && p.dx[1] == cases[i].dx[1], "case %d gives %g and %g",
                  i, p.dx[0], p.dx[1]);
    }
}
