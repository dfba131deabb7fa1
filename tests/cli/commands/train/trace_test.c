#include "cli/command.h"

#include <math.h>

COMMAND_SUITE(trace);

enum { RANKS = 3, MICRO_BATCHES = 4 };

static bool has(const json_t *event, const char *key, const char *text) {
    return strcmp(STRING_AT(event, "%s", key), text) == 0;
}

// The only event that starts an action. The update has no micro-batch, which is -1 here.
static const json_t *the_event(const json_t *events, const char *action, int step, int rank,
                               int micro_batch) {
    const json_t *found = NULL;
    int count = 0;
    for (size_t index = 0; index < json_array_size(events); index++) {
        json_t *event = json_array_get(events, index);
        const char *its_action = NULL;
        int its_rank = 0, its_step = 0, its_micro_batch = -1;
        if (json_unpack(event, "{si s{ss si s?i}}", "pid", &its_rank, "args", "action", &its_action,
                        "step", &its_step, "micro_batch", &its_micro_batch) == 0 &&
            strcmp(its_action, action) == 0 && its_step == step && its_rank == rank &&
            its_micro_batch == micro_batch) {
            found = event;
            count++;
        }
    }
    cr_assert_eq(count, 1, "%s%d is on rank %d %d times in step %d", action, micro_batch, rank,
                 count, step);
    return found;
}

static long long start_of(const json_t *event) {
    return llround(NUMBER_AT(event, "ts") * 1000);
}

static long long end_of(const json_t *event) {
    return start_of(event) + llround(NUMBER_AT(event, "dur") * 1000);
}

static void check_micro_batch(const json_t *events, int step, int rank, int micro_batch) {
    const json_t *forward = the_event(events, "F", step, rank, micro_batch);
    const json_t *backward = the_event(events, "B", step, rank, micro_batch);
    cr_expect_leq(end_of(forward), start_of(backward));
    if (rank + 1 < RANKS) { // the last stage's backward follows at once
        const json_t *again = the_event(events, "R", step, rank, micro_batch);
        cr_expect_leq(end_of(forward), start_of(again));
        cr_expect_leq(end_of(again), start_of(backward));
    }
    cr_expect_leq(end_of(backward), start_of(the_event(events, "UPDATE", step, rank, -1)));
    if (rank == 0)
        return;
    cr_expect_leq(end_of(the_event(events, "F", step, rank - 1, micro_batch)), start_of(forward));
    cr_expect_leq(end_of(backward), start_of(the_event(events, "B", step, rank - 1, micro_batch)));
    cr_expect_eq(NUMBER_AT(the_event(events, "SEND_F", step, rank - 1, micro_batch), "args.peer"),
                 rank);
    the_event(events, "RECV_F", step, rank, micro_batch);
    the_event(events, "SEND_B", step, rank, micro_batch);
    the_event(events, "RECV_B", step, rank - 1, micro_batch);
}

static const json_t *traced_events(const char *options) {
    stagecoach_json(TRAIN "--pp %d --recompute always --trace new/t.json %s", RANKS, options);
    return value_at(json_in_file("new/t.json"), "traceEvents");
}

Test(trace, holds_every_action_once_and_after_those_that_it_needs) {
    const json_t *events = traced_events("--schedule 1f1b --trace-steps 2:3");
    for (int step = 2; step <= 3; step++)
        for (int rank = 0; rank < RANKS; rank++)
            for (int micro_batch = 0; micro_batch < MICRO_BATCHES; micro_batch++)
                check_micro_batch(events, step, rank, micro_batch);
}

Test(trace, compute_spans_never_overlap_and_every_transfer_ends) {
    const json_t *events = traced_events("--schedule gpipe");
    long long busy_until[RANKS] = {0};
    int transfers = 0;
    for (size_t index = 0; index < json_array_size(events); index++) {
        const json_t *event = json_array_get(events, index);
        if (has(event, "ph", "X")) {
            int rank = (int)NUMBER_AT(event, "pid");
            cr_expect(busy_until[rank] <= start_of(event) && start_of(event) <= end_of(event));
            cr_expect(NUMBER_AT(event, "args.step") >= 2 && NUMBER_AT(event, "args.step") <= 4);
            busy_until[rank] = end_of(event);
        } else if (has(event, "ph", "b")) {
            const json_t *ending = value_at(events, "%zu", index + 1);
            cr_expect(has(ending, "ph", "e") && has(ending, "name", STRING_AT(event, "name")));
            cr_expect_eq(NUMBER_AT(ending, "id"), NUMBER_AT(event, "id"));
            cr_expect_leq(start_of(event), start_of(ending));
            transfers++;
        }
    }
    cr_expect_eq(transfers, 3 * (RANKS - 1) * MICRO_BATCHES * 4);
}

Test(trace, of_a_run_of_one_step_holds_that_step) {
    check_micro_batch(traced_events("--schedule 1f1b --steps 1"), 1, 1, 0);
}
