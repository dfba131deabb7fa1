#include "cli/command.h"

#include <glob.h>
#include <stdio.h>

COMMAND_SUITE(token_cache);

#define USUAL ".cache/stagecoach/tokens"
#define TUNE "train --model config.json --data a.jsonl --batch-size 2 --lr-schedule constant "

// White space makes them large enough to be cached.
static void put_records(const char *first, const char *second) {
    put_text("a.jsonl", "%s\n%s\n%*s", first, second, 1 << 20, "");
}

static int count_files(const char *folder) {
    stc_path pattern;
    glob_t found = {0};
    must_succeed(stc_path_join(folder, "*", &pattern));
    int count = glob(pattern.text, 0, NULL, &found) ? 0 : (int)found.gl_pathc;
    globfree(&found);
    return count;
}

static void expect_one_start_to_serve_all(const char *task, int entries) {
    stagecoach_json(TUNE "%s --steps 2 --out plain --token-cache off", task);
    cr_expect(!exists(".cache"));
    stagecoach_json(TUNE "%s --steps 1 --out run", task);
    cr_expect_eq(count_files(USUAL), entries);
    stagecoach_json("train --resume --out run --steps 2");
    stagecoach_json(TUNE "%s --steps 2 --out warm", task);
    cr_expect_eq(count_files(USUAL), entries);
    cr_expect(same_weights("plain", "run") && same_weights("plain", "warm"));
}

Test(token_cache, a_resumed_run_reads_what_its_first_start_tokenized) {
    put_records("{\"text\": \"one\"}", "{\"text\": \"three\"}");
    expect_one_start_to_serve_all("", 1);
}

Test(token_cache, a_classifier_keeps_its_labels_there_too) {
    put_records("{\"text\": \"one\", \"label\": \"b\"}", "{\"text\": \"three\", \"label\": \"a\"}");
    expect_one_start_to_serve_all("--task classify", 2);
    stagecoach_json(TUNE "--task classify --labels b,a --steps 1 --out other");
    cr_expect_eq(count_files(USUAL), 3);
}

Test(token_cache, pairs_get_their_reference_scores_beside_it) {
    put_records("{\"prompt\": \"a\", \"chosen\": \"bc\", \"rejected\": \"d\"}",
                "{\"prompt\": \"e\", \"chosen\": \"f\", \"rejected\": \"gh\"}");
    expect_one_start_to_serve_all("--task dpo", 1);
}

Test(token_cache, it_can_be_moved_and_limited_and_is_never_taken_for_data) {
    put_text("in/a.text", "%*s", 1 << 20, "\r\n");
    stagecoach_json("tokenize --data in --token-cache in/own --token-cache-limit 1MiB");
    cr_expect_eq(count_files("in/own"), 0);
    for (int round = 0; round < 2; round++) {
        json_t *counted = stagecoach_json("tokenize --data in --token-cache in/own");
        cr_expect_eq(NUMBER_AT(counted, "tokens"), (1 << 20) - 1);
        cr_expect(count_files("in/own") == 1 && !exists(".cache"));
    }
}

Test(token_cache, other_words_for_off_name_no_folder) {
    put_text("a.text", "%*s", 1 << 20, "\r\n");
    put_text("a.yaml", "token_cache: false\n");
    stagecoach_json("tokenize --data a.text --token-cache none");
    stagecoach_json("tokenize --data a.text --config a.yaml");
    cr_expect_not(exists("none") || exists("false") || exists(".cache"));
}

Test(token_cache, ranks_share_one_entry) {
    put_records("{\"text\": \"one\"}", "{\"text\": \"three\"}");
    outcome ended = stagecoach("launch -n 2 -- stagecoach " TUNE "--pp 2 --steps 2 --out ranks");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect_eq(count_files(USUAL), 1);
    stagecoach_json(TUNE "--steps 2 --out plain --token-cache off");
    cr_expect(same_weights("plain", "ranks"));
}
