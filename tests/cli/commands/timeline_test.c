#include "cli/command.h"

COMMAND_SUITE(timeline);

// Two ranks and two micro-batches of GPipe, where F takes 10 ms and B 20: 90 ms, of which each rank
// idles for 30.
static void put_known_trace(const char *name, int last_start) {
    static const struct {
        int stage;
        char kind;
        int micro_batch, start;
    } actions[] = {{0, 'F', 0, 0},  {0, 'F', 1, 10}, {1, 'F', 0, 10}, {1, 'F', 1, 20},
                   {1, 'B', 1, 30}, {1, 'B', 0, 50}, {0, 'B', 1, 50}, {0, 'B', 0, -1}};
    char events[2048] = "";
    for (int i = 0; i < STC_COUNT(actions); i++)
        snprintf(events + strlen(events), sizeof events - strlen(events),
                 "%s{\"ph\":\"X\",\"pid\":%d,\"ts\":%d,\"dur\":%d,\"args\":{\"action\":\"%c\","
                 "\"step\":5,\"pass\":0,\"stage\":%d,\"micro_batch\":%d}}",
                 i ? "," : "", actions[i].stage,
                 1000 * (actions[i].start < 0 ? last_start : actions[i].start),
                 actions[i].kind == 'F' ? 10000 : 20000, actions[i].kind, actions[i].stage,
                 actions[i].micro_batch);
    const char *clock = "{\"offset_ns\":0,\"uncertainty_ns\":0,\"lag_ns\":0}";
    put_text("t.json",
             "{\"otherData\":{\"version\":1,\"schedule\":\"%s\",\"built_in\":true,\"ranks\":2,"
             "\"replicas\":1,\"stages\":2,\"shard\":\"none\",\"recompute\":\"never\","
             "\"forward_prefetch\":true,\"backward_prefetch\":\"before\",\"prefetch_limit\":1,"
             "\"clocks\":[%s,%s],\"schedules\":{\"2\":[\"0F0,0F1,0B1,0B0\",\"1F0,1F1,1B1,1B0\"]},"
             "\"passes\":[{\"step\":5,\"micro_batches\":2,\"last_micro_batch\":0,"
             "\"last_replicas\":1,\"updated\":false,\"links\":\"\",\"has_backward\":\"11\"}]},"
             "\"traceEvents\":[%s]}",
             name, clock, clock, events);
}

Test(timeline, check_gives_the_bubble_and_the_length_of_a_pass) {
    put_known_trace("gpipe", 70);
    json_t *result = stagecoach_json("timeline check t.json");
    cr_expect(json_is_true(value_at(result, "ok")));
    cr_expect_eq(json_array_size(value_at(result, "violations")), 0);
    cr_expect_float_eq(NUMBER_AT(result, "bubble"), 1.0 / 3, 1e-12);
    cr_expect_float_eq(NUMBER_AT(result, "pass_seconds"), 0.09, 1e-12);
}

Test(timeline, a_violation_is_status_1_and_is_listed) {
    put_known_trace("gpipe", 65);
    outcome ended = stagecoach("timeline check t.json");
    cr_expect_eq(ended.status, 1);
    cr_expect(strstr(ended.out, "step 5, rank 0: 0B0 starts 0.005 s before 0B1 ends"));
    ended = stagecoach("timeline check t.json --json");
    cr_expect_eq(ended.status, 1);
    put_text("result.json", "%s", ended.out);
    cr_expect(json_is_false(value_at(json_in_file("result.json"), "ok")));
    cr_expect_str_eq(STRING_AT(json_in_file("result.json"), "violations.0.rule"), "overlap");
    cr_expect_eq(stagecoach("timeline draw t.json").status, 0);
}

Test(timeline, bad_usage_and_an_empty_or_partial_trace_are_status_2) {
    put_known_trace("gpipe", 70);
    must_fail(stagecoach("timeline t.json"), 2, "needs check or draw");
    must_fail(stagecoach("timeline audit t.json"), 2, "needs check or draw");
    must_fail(stagecoach("timeline check t.json --svg t.svg"), 2, "for 'timeline draw'");
    must_fail(stagecoach("timeline draw t.json --svg ./t.json"), 2, "would replace the trace");
    must_fail(stagecoach("timeline draw t.json --step 6"), 2, "from 5 to 5");
    must_fail(stagecoach("timeline check absent.json"), 2, "absent.json");
    must_fail(stagecoach("timeline check text.txt"), 2, "--trace wrote");
    put_bytes("half.json", contents_of("t.json", NULL), 700);
    must_fail(stagecoach("timeline check half.json"), 2, "partial");
    put_bytes("empty.json", "", 0);
    must_fail(stagecoach("timeline check empty.json"), 2, "empty");
}

Test(timeline, draw_puts_each_action_where_it_was) {
    put_known_trace("gpipe", 70);
    setenv("COLUMNS", "40", 1);
    cr_expect_str_eq(stagecoach("timeline draw t.json --svg new/t.svg").out,
                     "gpipe: step 5, 2 ranks, 90 ms, bubble 33.3%\n"
                     "0 |F0--F1--............B1------B0------|\n"
                     "1 |....F0--F1--B1------B0------........|\n"
                     "F forward, B backward, . idle\n");
    const char *picture = contents_of("new/t.svg", NULL);
    cr_expect_eq(occurrences(picture, "<title>"), 8);
    cr_expect(strstr(picture, "<rect x=\"409.3\" y=\"100\" width=\"221.2\" height=\"26\" fill="
                              "\"#0f8378\"><title>backward, stage 1, micro-batch 1: 20 ms"));
}

Test(timeline, a_name_stays_text_in_the_picture) {
    put_known_trace("</text><script>&'\\\"\\u001b\\uffff", 70);
    cr_expect_str_eq(STRING_AT(stagecoach_json("timeline draw t.json --svg t.svg"), "schedule"),
                     "</text><script>&'\"\033\xef\xbf\xbf");
    cr_expect(strstr(contents_of("t.svg", NULL),
                     ">&#60;/text&#62;&#60;script&#62;&#38;&#39;&#34;\uFFFD\uFFFD</text>"));
}

Test(timeline, a_sharded_run_passes_under_a_launcher_whose_clocks_are_measured) {
    cr_assert_eq(
        mpirun("-n 4 stagecoach " TRAIN "--pp 2 --shard full --steps 3 --trace t.json").status, 0);
    cr_expect_gt(NUMBER_AT(stagecoach_json("timeline check t.json"), "clock_slack_seconds"), 0);
    cr_expect_eq(NUMBER_AT(json_in_file("t.json"), "otherData.clocks.3.offset_ns"), 0);
}

Test(timeline, so_does_one_with_collectives_in_its_layers_which_both_commands_show) {
    cr_assert_eq(
        mpirun("-n 4 stagecoach " TRAIN "--pp 2 --tp 2 --steps 2 --trace-steps 2:2 --trace t.json")
            .status,
        0);
    json_t *result = stagecoach_json("timeline check t.json");
    cr_expect(NUMBER_AT(result, "tp") == 2 && NUMBER_AT(result, "cp") == 1);
    cr_expect_gt(NUMBER_AT(result, "collective_share"), 0);
    cr_expect(strstr(stagecoach("timeline check t.json").out, "pp 2, dp 1, cp 1, tp 2\n"));
    cr_expect(strstr(stagecoach("timeline draw t.json").out, "\n2 pp1 tp0 |"));
}
