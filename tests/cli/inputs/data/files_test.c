// Folders of data, and data files beside the command's own.
#include "cli/runs.h"

#include <signal.h>
#include <stdio.h>

COMMAND_SUITE(files);

#define MODEL "--model config.json --batch-size 2 "

static void put_set(void) {
    put_text("set/train.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"def\"}\n");
    put_text("set/test.jsonl", "{\"text\": \"held out\"}\n");
    put_text("set/README.md", "# A set\n");
    put_text("set/dataset_info.json", "{\"splits\": {}}");
}

Test(files, a_sets_held_out_files_and_notes_are_left_out_and_named) {
    put_set();
    outcome ended = stagecoach("train " MODEL "--data set --val-data set/test.jsonl --out run");
    cr_assert(strstr(ended.err, "--data: left out set/README.md, set/dataset_info.json, "
                                "set/test.jsonl\n"),
              "%s", ended.err);
    stagecoach_json("train " MODEL "--data set/train.jsonl --out clean");
    cr_expect(same_weights("run", "clean"));
}

Test(files, a_sets_folder_stands_for_its_held_out_split_where_that_is_scored) {
    put_set();
    json_t *run = stagecoach_json("train " MODEL "--data set --val-data set --out run");
    json_t *scored = stagecoach_json("eval --model run/model --data set");
    cr_expect_eq(NUMBER_AT(run, "data.records"), 2);
    cr_expect_eq(NUMBER_AT(scored, "tokens"), 7);
    cr_expect_eq(NUMBER_AT(scored, "loss"), NUMBER_AT(run, "val_loss"));
}

Test(files, a_run_within_its_own_data_resumes) {
    put_text("other.txt", "some text to be held out");
    const char *start = "train " MODEL "--data . --val-data other.txt --lr-schedule constant";
    stagecoach_json("%s --steps 2 --out runs/a --trace trace.json", start);
    stagecoach_json("export runs/a --out exported");
    stagecoach_json("train --out runs/a --resume");
    stagecoach_json("train --out runs/a --resume --steps 4");
    stagecoach_json("%s --steps 4 --out runs/b", start);
    stagecoach_json("train " MODEL "--data text.txt --lr-schedule constant --steps 4 --out clean");
    cr_expect(same_weights("runs/a", "clean") && same_weights("runs/b", "clean"));
}

static void overwrite_start(const char *path, int count) {
    FILE *file = fopen(path, "r+");
    for (int at = 0; at < count; at++)
        fputc(at % 2 ? 0 : 'x', file);
    fclose(file);
}

#define ENDLESS "train " MODEL "--steps 5000 --save-every 5 --out run --data "

Test(files, an_edit_of_tokens_in_use_ends_the_run_with_its_last_step_saved) {
    uint16_t tokens[TEXT_BYTES];
    for (int at = 0; at < TEXT_BYTES; at++)
        tokens[at] = (uint16_t)(at % 50 + 200);
    put_bytes("a.bin", tokens, sizeof tokens);
    pid_t process = stagecoach_start(ENDLESS "a.bin", NULL);
    int saved = await_a_saved_step();
    overwrite_start("a.bin", 8);
    cr_assert_gt(saved, 0);
    outcome ended = stagecoach_wait(process);
    cr_assert(ended.status == 1 && strstr(ended.err, "a.bin has changed"), "%s", ended.err);
    cr_expect_eq(newest_step_of("run"), lines_of("run"));
    put_bytes("a.bin", tokens, sizeof tokens);
    stagecoach_json("train --out run --resume --steps %d", lines_of("run") + 1);
}

Test(files, an_edit_of_text_that_has_been_read_is_told_of_by_the_next_save) {
    pid_t process = stagecoach_start(ENDLESS "text.txt", NULL);
    await_a_saved_step();
    overwrite_start("text.txt", 1);
    cr_expect(await_lines(lines_of("run") + 12));
    kill(process, SIGTERM);
    const char *err = stagecoach_wait(process).err;
    cr_expect_eq(occurrences(err, "text.txt has changed"), 1, "%s", err);
}

Test(files, tokenize_replaces_a_file_only_when_told_to_and_never_its_input_or_a_steps) {
    put_text("mine.bin", "mine");
    must_fail(stagecoach("tokenize --data text.txt --out mine.bin"), 2, "--overwrite");
    cr_expect_str_eq(contents_of("mine.bin", NULL), "mine");
    stagecoach_json("tokenize --data text.txt --out mine.bin --overwrite");
    cr_expect_eq(NUMBER_AT(stagecoach_json("tokenize --data mine.bin"), "tokens"), TEXT_BYTES);
    must_fail(stagecoach("tokenize --data . --out text.txt --overwrite"), 2, "--data reads");
    stagecoach_json(TRAIN "--steps 1 --out run");
    must_fail(stagecoach("tokenize --data text.txt --out run/checkpoints/step-1/manifest.json"), 2,
              "lies within the step");
}
