#include "cli/command.h"

#include <math.h>
#include <stdio.h>

COMMAND_SUITE(eval);

#define EVAL "eval --model run/model --data text.txt "

Test(eval, a_saved_model_gives_the_loss_that_its_run_measured) {
    json_t *summary = stagecoach_json(TRAIN "--lr 1e-2 --val-data text.txt --pp 2 --out run");
    json_t *scored = stagecoach_json(EVAL "--batch-size 4 --pp 3");
    cr_expect_eq(NUMBER_AT(scored, "loss"), NUMBER_AT(summary, "val_loss"));
    cr_expect_eq(NUMBER_AT(scored, "perplexity"), exp(NUMBER_AT(scored, "loss")));
}

Test(eval, counts_every_target_once_however_the_rows_are_batched) {
    stagecoach_json(TRAIN "--lr 1e-2 --out run");
    double loss = NUMBER_AT(stagecoach_json(EVAL "--batch-size 1"), "loss");
    for (int rows = 5; rows < 40; rows += 11) {
        json_t *scored = stagecoach_json(EVAL "--batch-size %d --micro-batch-size 3", rows);
        cr_expect_eq(NUMBER_AT(scored, "tokens"), TEXT_BYTES - 1);
        cr_expect_float_eq(NUMBER_AT(scored, "loss"), loss, 1e-6 * loss);
    }
}

Test(eval, padding_does_not_change_a_short_row) {
    stagecoach_json(TRAIN "--lr 1e-2 --out run");
    put_text("text.txt", "the fox");
    double exact = NUMBER_AT(stagecoach_json(EVAL "--seq-len 6"), "loss");
    cr_expect_float_eq(NUMBER_AT(stagecoach_json(EVAL "--seq-len 16"), "loss"), exact,
                       1e-6 * exact);
}

Test(eval, warns_that_fresh_weights_are_random) {
    outcome ended = stagecoach("eval --model config.json --data text.txt");
    cr_expect_eq(ended.status, 0);
    cr_expect(strstr(ended.err, "random weights") && strstr(ended.out, "perplexity"));
}

Test(eval, weights_that_are_not_finite_are_a_failure_and_not_a_score) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    size_t size = 0;
    char *bytes = contents_of("run/model/model.safetensors", &size);
    memcpy(bytes + size - sizeof(float), &(float){NAN}, sizeof(float));
    put_bytes("run/model/model.safetensors", bytes, size);
    must_fail(stagecoach(EVAL "--json"), 1, "finite");
    must_fail(stagecoach("generate --model run/model --json"), 1, "finite");
    must_fail(stagecoach(EVAL), 1, "(--detect-anomaly) names the op");
    must_fail(stagecoach(EVAL "--detect-anomaly"), 1, "the first NaN came from parameter '");
    must_fail(stagecoach("generate --model run/model --detect-anomaly"), 1,
              "the first NaN came from parameter '");
}

Test(eval, a_model_whose_tokenizer_we_cannot_read_is_fed_bytes_only_on_request) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    put_text("run/model/tokenizer.json", "{\"model\": {\"type\": \"WordLevel\"}}");
    must_fail(stagecoach(EVAL), 2, "name one with --tokenizer");
    stagecoach_json(EVAL "--tokenizer bytes");

    cr_assert_eq(rename("run/model/tokenizer.json", "run/model/vocab.json"), 0);
    must_fail(stagecoach(EVAL), 2, "vocab.json");
    cr_assert(!remove("run/model/vocab.json") && !remove("run/model/tokenizer_config.json"));
    stagecoach_json(EVAL); // 256 tokens and no tokenizer can only be bytes
}
