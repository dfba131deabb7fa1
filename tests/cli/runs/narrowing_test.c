// A run reports the loss of the model that it writes.
#include "cli/runs.h"

COMMAND_SUITE(narrowing);

#define SCORED TRAIN "--lr 0.01 --val-data text.txt --out run --overwrite "

Test(narrowing, the_loss_of_a_narrowed_model_is_what_eval_gives) {
    static const char *const lines[] = {
        SCORED "--export-dtype bf16 --pp 2",
        SCORED "--export-dtype fp16 --save-every never --freeze wte.*",
        "launch -n 4 stagecoach " SCORED "--export-dtype bf16 --pp 2 --shard full"};
    for (int index = 0; index < STC_COUNT(lines); index++) {
        json_t *summary = stagecoach_json("%s", lines[index]);
        json_t *scored = stagecoach_json("eval --model run/model --data text.txt --batch-size 4");
        cr_expect_float_eq(NUMBER_AT(summary, "export_val_loss"), NUMBER_AT(scored, "loss"), 1e-9);
        cr_expect_neq(NUMBER_AT(summary, "export_val_loss"), NUMBER_AT(summary, "val_loss"));
    }
    cr_expect(strstr(stagecoach("train --resume --out run").out, "exported  val_loss"));
    cr_expect(json_is_null(value_at(stagecoach_json(SCORED), "export_val_loss")));
}
