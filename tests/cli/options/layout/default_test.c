// In one process, nothing that the planner chooses changes the result.
#include "cli/command.h"
#include "support/cores.h"

COMMAND_SUITE(default_layout);

#define RUN "train --model config.json --data text.txt --steps 2 --batch-size 64 --overwrite "

Test(default_layout, the_weights_are_the_same_bytes_whatever_the_schedule_threads_and_cores) {
    static const char *const options[] = {"", "--schedule 1f1b", "--threads 2"};
    stagecoach_json(RUN "--pp 1 --threads 1 --out reference");
    for (int i = 0; i < 3 * STC_COUNT(options); i++) {
        pretend_cores(1 << i / 3);
        stagecoach_json(RUN "%s --out run", options[i % 3]);
        cr_expect(same_weights("run", "reference"), "%d cores, %s", 1 << i / 3, options[i % 3]);
    }
}

// In 16 bits a tight limit also makes the planner shard, to keep no copy of the weights.
Test(default_layout, and_whatever_the_memory_limit) {
    pretend_cores(2);
    json_t *summary = stagecoach_json(RUN "--precision bf16 --pp 1 --out reference");
    double bytes = NUMBER_AT(summary, "ranks.0.peak_bytes");
    for (int percent = 100; percent >= 80; percent -= 10) {
        stagecoach_json(RUN "--precision bf16 --memory-limit %.0f --out run",
                        bytes * percent / 100);
        cr_expect(same_weights("run", "reference"), "%d%%", percent);
    }
    stagecoach_json(RUN "--precision bf16 --shard full --out run");
    cr_expect(same_weights("run", "reference"));
}

Test(default_layout, cores_become_replicas_only_where_the_options_ask_for_them) {
    pretend_cores(16);
    static const char plan[] = "plan --model config.json --batch-size 64";
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s", plan), "dp"), 1);
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s --shard hybrid --shard-size 2", plan), "dp"), 2);

    stagecoach_json(RUN "--exact --pp 1 --threads 1 --out reference");
    cr_expect_gt(NUMBER_AT(stagecoach_json(RUN "--exact --out run"), "layout.dp"), 1);
    cr_expect(same_weights("run", "reference"));
}
