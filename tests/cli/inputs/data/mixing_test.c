// --columns, --val-split and --data-weights, as a user runs them.
#include "cli/runs.h"

#include <math.h>
#include <stdio.h>

COMMAND_SUITE(mixing);

static void put_questions(const char *path, int first, int count) {
    FILE *file = fopen(path, "we");
    cr_assert(file);
    fputs("question,answer,worse\n", file);
    for (int row = first; row < first + count; row++)
        fprintf(file, "%d:,%.*s,no\n", row, 1 + row * 7 % 9, "123456789");
    fclose(file);
}

#define DATA "--data a.csv b.csv --columns prompt=question,completion=answer --seed 3 "
#define RUN "train --model config.json --batch-size 4 --threads 1 --micro-batch-size 2 "
#define MIXED RUN DATA "--data-weights 1,3 --val-split 0.2 --steps 6 --save-every 3 "

Test(mixing, a_run_resumes_to_the_bit_and_eval_and_tokenize_find_what_it_held_out) {
    put_questions("a.csv", 0, 15);
    put_questions("b.csv", 20, 5);
    outcome ran = stagecoach(MIXED "--pp 1 --out whole");
    cr_assert_eq(ran.status, 0, "%s", ran.err);
    cr_expect(strstr(ran.err, "split   4 records held out by --seed 3\n") &&
                  strstr(ran.err, "a.csv: 25% of the rows, 0.5 passes over its 12 rows\n") &&
                  strstr(ran.err, "b.csv: 75% of the rows, 4.5 passes over its 4 rows\n"),
              "%s", ran.err);
    copy_as_killed("whole", "run", 3);
    const char *changes[] = {"val-split 0.3", "data-weights 1,1",
                             "columns prompt=worse,completion=answer"};
    for (int index = 0; index < STC_COUNT(changes); index++)
        must_fail(stagecoach("train --resume --out run --%s", changes[index]), 2, "--allow-change");
    outcome resumed = stagecoach("train --resume --out run --pp 2");
    cr_expect(resumed.status == 0 && !strstr(resumed.err, "held-out rows"), "%s", resumed.err);
    cr_expect(same_weights("whole", "run"));

    json_t *scored = stagecoach_json("eval --model run/model " DATA "--val-split 0.2");
    cr_expect_float_eq(NUMBER_AT(scored, "loss"),
                       NUMBER_AT(json_in_file("whole/summary.json"), "val_loss"), 1e-5);
    json_t *shown =
        stagecoach_json("tokenize --model run/model " DATA "--val-split 0.2 --held-out");
    cr_expect_eq(NUMBER_AT(shown, "rows"), 4);

    resumed = stagecoach("train --resume --out run --steps 7 --val-split 0.3 --data-weights none "
                         "--allow-change val-split,data-weights");
    cr_expect(resumed.status == 0 && strstr(resumed.err, "held-out rows are not the saved"), "%s",
              resumed.err);
}

Test(mixing, a_split_that_is_added_on_resuming_is_warned_of_and_can_be_dropped_again) {
    put_questions("a.csv", 0, 15);
    put_questions("b.csv", 20, 5);
    stagecoach_json(RUN DATA "--steps 2 --pp 1 --out run");
    outcome added = stagecoach("train --resume --out run --steps 3 --val-split 0.2 --eval-every 1 "
                               "--allow-change val-split");
    cr_expect(added.status == 0 && strstr(added.err, "may have been trained on"), "%s", added.err);
    outcome dropped =
        stagecoach("train --resume --out run --steps 4 --val-split 0 --allow-change val-split");
    cr_expect(dropped.status == 0 && strstr(dropped.err, "data    20 rows"), "%s", dropped.err);
}

Test(mixing, plan_and_a_resumed_run_tell_the_passes_over_each_source) {
    put_questions("a.csv", 0, 15);
    put_questions("b.csv", 20, 5);
    outcome planned =
        stagecoach("plan --model config.json --pp 1 " DATA "--data-weights 1,3 --epochs 2");
    cr_expect(strstr(planned.out, "source  b.csv: 75% of the rows, 6 passes over its 5 rows\n"),
              "%s%s", planned.out, planned.err);
    stagecoach_json(RUN DATA "--data-weights 1,3 --steps 2 --pp 1 --out run");
    outcome resumed =
        stagecoach("train --resume --out run --steps 3 --batch-size 2 --allow-change batch-size");
    cr_expect(strstr(resumed.err, "b.csv: 75% of the rows, 1.5 passes"), "%s", resumed.err);
}

Test(mixing, ranks_that_read_only_their_own_rows_train_the_same_model) {
    put_questions("a.csv", 0, 15);
    put_questions("b.csv", 20, 5);
    outcome ran = mpirun("-n 2 stagecoach " MIXED "--pack --exact --dp 2 --out ranks");
    cr_assert_eq(ran.status, 0, "%s", ran.err);
    stagecoach_json(MIXED "--pack --exact --pp 1 --out alone");
    cr_expect(same_weights("ranks", "alone"));
}

// At a rate of 0 the model stays its reference, so any row with another's score shows.
Test(mixing, dpo_has_the_score_of_a_row_that_comes_only_after_the_first_epoch) {
    put_questions("a.csv", 0, 9);
    put_questions("b.csv", 20, 3);
    stagecoach_json(RUN "--data a.csv b.csv --columns prompt=question,chosen=answer,rejected=worse "
                        "--data-weights 1,3 --val-split 2 --epochs 4 --lr 0 --pp 1 --out run");
    json_t *lines = json_lines_in_file("run/metrics.jsonl");
    int steps = 0;
    for (size_t index = 0; index < json_array_size(lines); index++) {
        const json_t *loss = json_object_get(json_array_get(lines, index), "loss");
        steps += fabs(json_number_value(loss) - log(2)) < 1e-5;
    }
    cr_expect_eq(steps, 10);
    must_fail(stagecoach(RUN "--data a.csv --columns chosen=answer,rejected=worse"), 2,
              "--columns prompt=question");
}

Test(mixing, columns_choose_the_task_and_give_its_labels) {
    put_text("a.csv", "review,stars\nab,good\ncd,bad\n");
    put_text("held.csv", "text,label\nef,bad\n");
    outcome ran = stagecoach(RUN "--data a.csv --val-data held.csv --pp 1 --out run "
                                 "--columns text=review,label=stars");
    cr_expect(ran.status == 0 && strstr(ran.err, "the classes bad, good"), "%s", ran.err);
    json_t *plan = stagecoach_json("plan --model config.json --data held.csv --columns label=");
    cr_expect_str_eq(STRING_AT(plan, "task"), "causal");
    must_fail(stagecoach(RUN "--data a.csv"), 2, "--columns KEY=COLUMN");
}

Test(mixing, mistakes_are_refused_by_name) {
    must_fail(stagecoach(TRAIN "--val-split 0.1 --val-data text.txt"), 2, "give one");
    must_fail(stagecoach(TRAIN "--val-split 2.5"), 2, "--val-split needs a share below 1");
    must_fail(stagecoach(TRAIN "--val-split 28"), 2, "cannot hold out 28 of 28 rows");
    must_fail(stagecoach(TRAIN "--data-weights 3,1"), 2, "has 2 weights, but --data has 1 path");
    must_fail(stagecoach(TRAIN "--data-weights 3:1"), 2, "numbers above 0");
}
