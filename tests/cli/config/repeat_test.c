// The config.yaml that a run writes gives its weights again.
#include "cli/runs.h"

#include <unistd.h>

COMMAND_SUITE(repeat);

// From another directory, with no option of its own.
static void expect_repeated(const char *run) {
    must_run("rm", "-rf elsewhere before");
    must_run("cp", "-a %s before", run);
    must_succeed(stc_folder_create("elsewhere"));
    cr_assert_eq(chdir("elsewhere"), 0);
    json_t *summary = stagecoach_json("train --config ../%s/config.yaml", run);
    cr_assert_eq(chdir(".."), 0);
    stc_path again;
    must_succeed(stc_path_join("elsewhere", STRING_AT(summary, "options.out"), &again));
    cr_expect(same_weights(again.text, run), "%s", run);
    expect_same_folder(run, "before");
}

static bool config_has(const char *text) {
    return strstr(contents_of("run/config.yaml", NULL), text);
}

Test(repeat, it_has_what_decides_the_bits_and_nothing_of_this_start_or_machine) {
    stagecoach_json(TRAIN "--epochs 0.4 --lr 1e-5 --betas 0.8,0.99 --warmup-steps 40%% --seed 5 "
                          "--freeze *.wpe.* --threads 1 --memory-limit 1GiB --time-limit 1h "
                          "--trace run/t.json --overwrite --save-every never --out run");
    expect_repeated("run");
    static const char *const left_out[] = {"\nthreads", "\nmemory", "\ntime", "\ntrace",  "\nover",
                                           "\nout",     "\npp",     "\nsche", "\ndevice", "\njson"};
    for (int index = 0; index < STC_COUNT(left_out); index++)
        cr_expect(!config_has(left_out[index]), "%s", left_out[index]);
    cr_expect(config_has("\nlr: 1.0e-") && config_has("\nwarmup_steps: '40%'\n"));
}

Test(repeat, words_that_need_quotes_and_bytes_that_are_no_text_come_back) {
    static const char *const names[] = {"#a:",    "'b\"",    "null",      "[c]*",
                                        "d\n\te", "caf\xe9", "\xc3\xa9\\"};
    char line[256] = "";
    for (int index = 0; index < STC_COUNT(names); index++) {
        put_text(names[index], "%d" SENTENCE, index);
        snprintf(line + strlen(line), sizeof line - strlen(line), " %s", names[index]);
    }
    stagecoach_json(TRAIN "--data%s --steps 2 --lora-rank 2 --lora-targets *c_attn --out run",
                    line);
    cr_assert_eq(chdir("run"), 0);
    stagecoach_json("train --config config.yaml --out ../again");
    cr_assert_eq(chdir(".."), 0);
    cr_expect(same_contents("run/model/" STC_ADAPTER_WEIGHTS, "again/model/" STC_ADAPTER_WEIGHTS));
    cr_expect(same_contents("run/config.yaml", "again/config.yaml"));
}

Test(repeat, micro_batches_that_were_balanced_are_so_again) {
    FILE *file = fopen("a.jsonl", "we");
    cr_assert(file);
    for (int record = 0; record < 16; record++)
        fprintf(file, "{\"text\": \"%.*s\"}\n", 2 + record * 7 % 12, SENTENCE);
    cr_assert_eq(fclose(file), 0);
    stagecoach_json("train --model config.json --data a.jsonl --epochs 2 --out run");
    cr_expect(!config_has("micro_batch_size") && !config_has("seq_len"));
    expect_repeated("run");
}

Test(repeat, a_run_of_several_processes_is_repeated_by_one) {
    outcome ended = stagecoach_wait(program_start(
        STC_COMMAND, "launch -n 2 -- stagecoach " TRAIN "--pp 1 --steps 2 --out run", NULL));
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect(config_has("\ndp: 2\n") || config_has("\ntp: 2\n") || config_has("\ncp: 2\n"));
    expect_repeated("run");
}

Test(repeat, so_is_a_run_that_was_resumed_twice_from_other_directories) {
    stagecoach_json(TRAIN "--epochs 0.5 --warmup-steps 50%% --save-every 1 --keep 9 --out whole");
    copy_as_killed("whole", "once", 1);
    must_succeed(stc_folder_create("a/b"));
    cr_assert(chdir("a") == 0 &&
              (unlink("../once/config.yaml") == 0 || !exists("../once/config.yaml")));
    stagecoach_json("train --resume --out ../once --pp 2 --steps 4");
    cr_assert_eq(chdir(".."), 0);
    copy_as_killed("once", "run", 2);
    cr_assert_eq(chdir("a/b"), 0);
    stagecoach_json("train --resume --out ../../run");
    cr_assert_eq(chdir("../.."), 0);
    cr_expect(same_weights("run", "whole") && !config_has("other options"));
    expect_repeated("run");

    stagecoach_json("train --config run/config.yaml --resume --out run");
    cr_expect(!exists("run/config-2.yaml"));
}

Test(repeat, a_run_that_got_more_steps_says_so_and_keeps_its_warm_up) {
    stagecoach_json(TRAIN "--steps 4 --warmup-steps 50%% --lr-schedule constant --out run");
    stagecoach_json("train --resume --out run --epochs 1");
    cr_expect(config_has("other options after step 4") && config_has("\nwarmup_steps: 2\n"));
    expect_repeated("run");
}

Test(repeat, so_does_one_whose_best_step_was_chosen_among_other_scores) {
    stagecoach_json(TRAIN "--steps 4 --val-data text.txt --eval-every 1 --export-step best "
                          "--save-every 2 --keep 9 --out whole");
    copy_as_killed("whole", "run", 2);
    stagecoach_json("train --resume --out run");
    cr_expect(!config_has("other options"));
    copy_as_killed("whole", "run", 2);
    stagecoach_json("train --resume --out run --eval-every 4");
    cr_expect(config_has("other options after step 2"));
}

Test(repeat, only_a_config_that_a_run_wrote_and_nobody_needs_is_replaced) {
    static const char own[] = "model: config.json\ndata: text.txt\nsteps: 1\n";
    put_text("own/config.yaml", own);
    outcome ended = stagecoach("train --config own/config.yaml --out own");
    cr_expect(ended.status == 0 && strstr(ended.err, "own/config-2.yaml repeats this run"));
    stagecoach_json(TRAIN "--steps 2 --out own --overwrite");
    cr_expect_str_eq(contents_of("own/config.yaml", NULL), own);
    cr_expect(strstr(contents_of("own/config-2.yaml", NULL), "steps: 2"));

    stagecoach_json(TRAIN "--steps 1 --out run");
    stagecoach_json(TRAIN "--steps 2 --out run --overwrite");
    cr_expect(config_has("steps: 2") && !exists("run/config-2.yaml"));
    stagecoach_json("train --config run/config.yaml --steps 1 --out run --overwrite");
    cr_expect(config_has("steps: 2") && exists("run/config-2.yaml"));

    put_text("run/config.yaml", "%sclip: 2\n", contents_of("run/config.yaml", NULL));
    stagecoach_json(TRAIN "--steps 1 --out run --overwrite");
    cr_expect(config_has("clip: 2"));
}

Test(repeat, a_folder_of_data_leaves_it_out) {
    put_text("texts/a.txt", SENTENCE SENTENCE);
    double tokens = NUMBER_AT(stagecoach_json("tokenize --data texts"), "tokens");
    stagecoach_json("train --model config.json --data texts --steps 1 --out texts");
    must_succeed(stc_file_copy("texts/config.yaml", "texts/copy.yaml"));
    cr_expect_eq(NUMBER_AT(stagecoach_json("tokenize --data texts"), "tokens"), tokens);
    stagecoach_json("train --resume --out texts --steps 2");
}

Test(repeat, a_chat_template_keeps_its_file_and_the_date_that_it_wrote) {
    put_text("t.jinja",
             "{{ strftime_now('%%d') }}{%% for m in messages %%}{{ m.role[0] }}:"
             "{{ m.content }};{%% endfor %%}{%% if add_generation_prompt %%}a:{%% endif %%}");
    put_text("a.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}, "
                        "{\"role\": \"assistant\", \"content\": \"ho\"}]}\n");
    const char *line =
        "train --model config.json --data a.jsonl --chat-template t.jinja --add-tokens ;";
    stagecoach_json("%s --out run", line);
    cr_assert(config_has("\nchat_date: '"));
    expect_repeated("run");

    put_text("first.yaml", "chat_date: 01 Jul 2024\nout: first\n");
    put_text("second.yaml", "chat_date: 02 Jul 2024\nout: second\n");
    stagecoach_json("%s --config first.yaml", line);
    stagecoach_json("%s --config second.yaml", line);
    cr_expect(!same_weights("first", "second"));
    expect_repeated("first");
    put_text("first.yaml", "chat_date: yesterday\n");
    must_fail(stagecoach(TRAIN "--chat-template t.jinja --config first.yaml"), 2,
              "first.yaml:1: chat_date");
}
