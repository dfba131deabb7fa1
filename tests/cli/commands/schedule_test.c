// `stagecoach schedule`, and the schedules that other subcommands take.
#include "cli/command.h"

#include <math.h>

COMMAND_SUITE(schedule);

Test(schedule, it_gives_the_figures_of_a_ranks_whole_share) {
    const struct {
        const char *line;
        double makespan, work, peak;
    } cases[] = {
        {"gpipe", 33, 24, 8},
        {"zbv --pp 4 --micro-batches 8", 25.5, 24, 4},
        {"vhalf --costs 2,2,2", 53, 48, 3},
        {"interleaved --chunks 3", 27, 24, 5},
        {"1f1b --pp 2 --micro-batches 2 --costs 1,2,3 --transfer-cost 0.5", 19, 12, 2},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        json_t *result = stagecoach_json("schedule %s", cases[i].line);
        cr_expect_eq(NUMBER_AT(result, "makespan"), cases[i].makespan, "%s", cases[i].line);
        cr_expect_float_eq(NUMBER_AT(result, "bubble"), 1 - cases[i].work / cases[i].makespan,
                           1e-12);
        cr_expect_eq(NUMBER_AT(result, "peak_activations"), cases[i].peak, "%s", cases[i].line);
        cr_expect(json_is_true(value_at(result, "same_bits")));
    }
    const char *shown = stagecoach("schedule zbv --svg zbv.svg").out;
    cr_expect(strstr(shown, "\n3 |") && strstr(shown, "makespan 25.5,") &&
              strstr(shown, "peak activations  4\n"));
    cr_expect(strstr(contents_of("zbv.svg", NULL), "rank 3"));
}

Test(schedule, a_file_that_it_wrote_has_the_same_figures_and_trains_to_the_same_bytes) {
    json_t *written = stagecoach_json("schedule vhalf --pp 3 --micro-batches 4 --csv new/v.csv");
    json_t *read = stagecoach_json("schedule new/v.csv");
    json_object_set(read, "schedule", value_at(written, "schedule"));
    cr_expect(json_equal(read, written));

    stagecoach_json(TRAIN "--steps 2 --pp 1 --out reference");
    const char *layouts[] = {"new/v.csv", "zbv --pp 3", "vhalf --balance 1,2,2,1",
                             "interleaved --pp 2 --chunks 3"};
    const int stages[] = {6, 6, 4, 6};
    for (int i = 0; i < STC_COUNT(layouts); i++) {
        json_t *summary =
            stagecoach_json(TRAIN "--steps 2 --out run --overwrite --schedule %s", layouts[i]);
        cr_expect_eq(json_array_size(value_at(summary, "layout.balance")), (size_t)stages[i]);
        cr_expect(same_weights("run", "reference"), "%s", layouts[i]);
    }
    const char *scoring = "eval --model run/model --data text.txt";
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s --schedule new/v.csv", scoring), "loss"),
                 NUMBER_AT(stagecoach_json("%s --pp 1", scoring), "loss"));
    json_t *plan = stagecoach_json("plan --model config.json --batch-size 4 --schedule new/v.csv");
    cr_expect_eq(NUMBER_AT(plan, "pp"), 3);
    cr_expect_str_eq(STRING_AT(plan, "schedule"), "new/v.csv");
}

Test(schedule, one_that_may_change_the_last_bits_runs_and_says_so) {
    put_text("odd\xff.csv", "0F0,0F1,0B1,0B0\n1F0,1F1,1B0,1B1\n");
    cr_expect(json_is_false(value_at(stagecoach_json("schedule odd\xff.csv"), "same_bits")));
    outcome ended = stagecoach(TRAIN "--steps 1 --batch-size 2 --schedule odd\xff.csv --out run");
    cr_expect(ended.status == 0 && strstr(ended.err, "weight gradients in different orders"));
    cr_expect(json_is_false(value_at(json_in_file("run/summary.json"), "layout.same_bits")));
    stagecoach_json("plan --model config.json --batch-size 2 --schedule odd\xff.csv");
}

Test(schedule, what_conflicts_or_makes_no_sense_is_refused_with_the_way_out) {
    const char *two = "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n";
    put_text("two.csv", "%s", two);
    put_text("bad.csv", "0F0,0B0\n1F0,1Q0\n");
    put_text("stuck.csv", "0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n");
    const char *refusals[][2] = {
        {"schedule", "name a schedule or a CSV file"},
        {"schedule vhalv", "did you mean vhalf?"},
        {"schedule fastest", "use gpipe, 1f1b, zb1p, interleaved, zbv or vhalf, or a CSV file"},
        {"schedule absent.csv", "absent.csv"},
        {"schedule bad.csv", "bad.csv: row 2, column 2: '1Q0' is no action"},
        {"schedule stuck.csv", "deadlock: rank 0 waits at 0B0 for stage 1 on rank 1; rank 1"},
        {"schedule two.csv --pp 3", "two.csv has rows for 2 ranks, but --pp is 3"},
        {"schedule two.csv --micro-batches 3", "at 2, but --micro-batches is 3"},
        {"schedule two.csv --chunks 2", "leave --chunks out"},
        {"schedule two.csv --csv two.csv", "would replace what this command reads"},
        {"schedule zbv --run --csv a --trace a", "--csv and --trace both name a"},
        {"schedule zbv --costs 1,1", "three numbers"},
        {"schedule zbv --costs 1,-1,1", "must be at least 0"},
        {"schedule zbv --costs 0,0,0", "are all 0"},
        {"schedule zbv --trace t.json", "--trace does nothing alone; add --run"},
        {"schedule zbv --run --transfer-cost 1", "leave --transfer-cost out"},
        {"schedule zbv --run --unit-seconds 1e9", "lower --unit-seconds"},
        {"schedule zbv --pp 2048", "that can be simulated; use fewer"},
        {TRAIN "--chunks 2", "add --schedule interleaved"},
        {TRAIN "--schedule zbv --chunks 3", "leave --chunks out, or use interleaved"},
        {TRAIN "--schedule zbv --pp 4", "8 stages on 4 ranks, but this model has only 6 layers; "
                                        "use --pp 3 or less"},
        {TRAIN "--schedule zbv --balance 2,2,2", "--balance lists 3 stages, but zbv has 2 on 1"},
        {TRAIN "--schedule two.csv --balance 2,2,2", "but two.csv has 2 on 2 ranks"},
        {TRAIN "--schedule two.csv", "makes 4; use --batch-size 2, or --micro-batch-size 2"},
        {TRAIN "--schedule two.csv --dp 4", "makes 1 for each replica; use --batch-size 8"},
        {TRAIN "--schedule two.csv --batch-size 2 --trace two.csv", "what --schedule reads"},
        {"plan --schedule two.csv", "two.csv fixes the micro-batches at 2"},
        {"plan --schedule two.csv --gpu h100-80gb --gpus 3", "start a multiple of 2"},
    };
    for (int i = 0; i < STC_COUNT(refusals); i++)
        must_fail(stagecoach("%s", refusals[i][0]), 2, refusals[i][1]);
    cr_expect_str_eq(contents_of("two.csv", NULL), two);
}

// On a busy machine threads wake late, which matters less the longer the stages are. A fault in the
// order of work would cost the same share of any length.
static void expect_measured_as_simulated(const char *line, double makespan) {
    double ratio = INFINITY;
    for (int doublings = 0; doublings < 5 && ratio > 1.03; doublings++) {
        double unit = ldexp(0.04, doublings);
        json_t *result = stagecoach_json(
            "schedule %s --run --steps 1 --unit-seconds %g --trace t.json", line, unit);
        cr_assert_float_eq(NUMBER_AT(result, "simulated_seconds"), unit * makespan, 1e-9);
        ratio = NUMBER_AT(result, "measured_seconds") / (unit * makespan);
        if (ratio <= 1.03)
            cr_expect_float_eq(NUMBER_AT(result, "measured_bubble"), NUMBER_AT(result, "bubble"),
                               0.03);
    }
    cr_expect(ratio >= 1 && ratio <= 1.03, "%s took %g times as long as simulated", line, ratio);
    cr_expect_gt(json_array_size(value_at(json_in_file("t.json"), "traceEvents")), 0);
}

Test(schedule, on_stages_of_known_duration_a_step_is_within_3_percent_of_the_simulators) {
    expect_measured_as_simulated("zbv", 25.5);
    expect_measured_as_simulated("1f1b --pp 3 --micro-batches 3 --costs 1,2,0.5", 17.5);
}
