// The input is a schedule's CSV.
#include "fuzz/target.h"

static void prepare(void) {
    for (int index = 0; stc_scheduler_at(index); index++) {
        for (int ranks = 1; ranks <= 3; ranks++) {
            stc_schedule *schedule = NULL;
            REQUIRE_OK(stc_schedule_create(stc_scheduler_at(index), ranks, ranks, &schedule));
            REQUIRE_OK(stc_schedule_write(schedule, "seed.csv"));
            ADD_SEED(contents("seed.csv"));
            stc_schedule_destroy(schedule);
        }
    }
    ADD_SEED(text_of("\xef\xbb\xbf"
                     "0UNSHARD;0F0;0SEND_F0;\"(0F1;0B0)OVERLAP_F_B\";;0B1\r\n"
                     "1RECV_F0\t1F0\t1I0\t1f1\t1W0\t1B1\t1REDUCE_GRAD\r\n"));
}

// Whatever the order, each rank does 1 + 2 + 4 for each micro-batch, and one thing at a time.
static void simulate(stc_schedule *schedule) {
    stc_schedule_shape shape = stc_schedule_get_shape(schedule);
    stc_schedule_outcome outcome;
    stc_schedule_costs costs = {
        .forward = 1, .input_gradient = 2, .weight_gradient = 4, .transfer = 0.5};
    REQUIRE_OK(stc_schedule_simulate(schedule, costs, &outcome));
    REQUIRE(outcome.makespan > 6.99 * shape.micro_batches);
    REQUIRE(outcome.bubble >= 0 && outcome.bubble < 1);
    int64_t actions = 0;
    for (int rank = 0, count = 0; rank < shape.ranks; rank++, actions += count)
        stc_schedule_actions(schedule, rank, &count);
    REQUIRE(outcome.timeline.count == actions);
}

static bytes actions_of(const stc_schedule *schedule, int rank) {
    int count = 0;
    const stc_action *actions = stc_schedule_actions(schedule, rank, &count);
    return (bytes){(const char *)actions, (size_t)count * sizeof *actions};
}

static void write_and_read(const stc_schedule *schedule) {
    stc_schedule *again = NULL;
    REQUIRE_OK(stc_schedule_write(schedule, "again.csv"));
    REQUIRE_OK(stc_schedule_read("again.csv", &again));
    for (int rank = 0; rank <= stc_schedule_get_shape(schedule).ranks; rank++)
        REQUIRE(same_bytes(actions_of(schedule, rank), actions_of(again, rank)));
    stc_schedule_destroy(again);
}

static bool run(const input *in) {
    stc_schedule *schedule = NULL;
    put_file("schedule.csv", in->parts[0]);
    if (!accepted(stc_schedule_read("schedule.csv", &schedule)))
        return false;
    simulate(schedule);
    write_and_read(schedule);
    stc_schedule_destroy(schedule);
    return true;
}

const target schedule_target = {
    "schedule",
    "F I W B SEND_F RECV_F SEND_B RECV_B UNSHARD RESHARD REDUCE_GRAD ( ; )OVERLAP_F_B \r \n \t "
    "WAIT_ 4095F4095, \xff\xfe",
    prepare,
    run,
};
