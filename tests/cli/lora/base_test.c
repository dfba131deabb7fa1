// An adapter finds its base from anywhere, and knows it by its content.
#include "cli/lora/adapters.h"

#include <stdio.h>
#include <unistd.h>

COMMAND_SUITE(base);

static double put_run(void) {
    put_base("llama", "");
    stagecoach_json(LORA "--steps 2 --lr 1e-2 --out run");
    return loss_of("--model run/model");
}

static void expect_every_use_to_fail(const char *cause) {
    static const char *const lines[] = {"eval --data text.txt --model run/model",
                                        "eval --data text.txt --model run/checkpoints/step-2",
                                        "generate --model run/model",
                                        "train --data text.txt --model run/model --out next",
                                        "train --out run --resume --steps 3",
                                        "export run --merge --out merged"};
    for (int index = 0; index < STC_COUNT(lines); index++)
        must_fail(stagecoach("%s", lines[index]), 2, cause);
    cr_expect(!exists("next/metrics.jsonl") && !exists("merged"));
    cr_expect_str_eq(steps_of("run"), "step-2");
}

Test(base, is_found_from_another_working_directory_and_in_a_project_that_has_moved) {
    put_base("llama", "");
    must_run("mkdir", "project");
    must_run("mv", "base project");
    must_run("cp", "text.txt project");
    cr_assert_eq(chdir("project"), 0);
    stagecoach_json(LORA "--steps 2 --lr 1e-2 --out run");
    double loss = loss_of("--model run/model");
    cr_assert_eq(chdir(".."), 0);
    cr_expect_eq(loss_of("--model project/run/model"), loss);

    cr_assert_eq(rename("project", "moved") | chdir("moved"), 0);
    cr_expect_eq(loss_of("--model run/model"), loss);
    stagecoach_json("train --out run --resume --steps 3");
    cr_expect(strstr(contents_of("run/model/" STC_ADAPTER_CONFIG, NULL), "/moved/base/model"));
    cr_assert_eq(chdir(".."), 0);
}

Test(base, that_is_missing_is_refused_by_name_until_its_new_place_is_given) {
    double loss = put_run();
    cr_assert_eq(rename("base/model", "elsewhere"), 0);
    expect_every_use_to_fail("/base/model is missing");
    must_fail(stagecoach("eval " DATA "--model run/model --base-model /no/where"), 2,
              "/no/where is missing");
    outcome ended = stagecoach("export run --out adapter");
    cr_expect(ended.status == 2 && !strstr(ended.err, STC_ADAPTER_CONFIG),
              "a step is not to be edited: %s", ended.err);
    cr_expect_eq(loss_of("--model run/model --base-model elsewhere"), loss);
    stagecoach_json("tokenize --text the --model run/model --base-model elsewhere");
    stagecoach_json("export run --merge --base-model elsewhere --out merged");
    stagecoach_json("train --out run --resume --steps 3 --base-model elsewhere");
    cr_assert_eq(rename("elsewhere", "further"), 0);
    stagecoach_json("train --out run --resume --steps 4 --model further");
    cr_expect_lt(loss_of("--model run/model"), loss);
}

Test(base, that_differs_in_one_bit_or_in_its_config_is_refused_by_name) {
    put_run();
    size_t size = 0;
    const char *path = "base/model/" STC_WEIGHTS_FILE;
    char *bytes = contents_of(path, &size);
    bytes[size - 4] ^= 1;
    put_bytes(path, bytes, size);
    expect_every_use_to_fail("/base/model is not the model that the adapter was trained on");
    must_fail(stagecoach("eval " DATA "--model run/model"), 2, ".weight differs");
    bytes[size - 4] ^= 1;
    put_bytes(path, bytes, size);

    set_key("base/model/config.json", "rope_theta", "50");
    expect_every_use_to_fail("its config.json differs");
    must_fail(stagecoach("eval " DATA "--model run/model"), 2, "remove \"checksums\" from");
    set_key("run/model/" STC_ADAPTER_BASE, "checksums", "null");
    stagecoach_json("eval " DATA "--model run/model");
}

Test(base, that_was_saved_again_in_other_files_is_the_same) {
    double loss = put_run();
    stagecoach_json("train --model base/model " DATA
                    "--steps 1 --lr 0 --max-shard-size 8KB --out copy");
    cr_assert(exists("copy/model/" STC_WEIGHTS_INDEX));
    set_key("copy/model/config.json", "transformers_version", "\"9.9\"");
    cr_expect_eq(loss_of("--model run/model --base-model copy/model"), loss);
}

Test(base, that_is_another_on_purpose_keeps_all_of_its_tokens) {
    put_run();
    put_base("llama", "\"vocab_size\": 300");
    set_key("run/model/" STC_ADAPTER_BASE, "checksums", "null");
    stagecoach_json("export run/model --merge --out merged");
    cr_expect_eq(NUMBER_AT(json_in_file("merged/config.json"), "vocab_size"), 300);
}

Test(base, whose_record_is_of_a_later_version_or_has_no_seed_in_it_is_refused) {
    static const char record[] = "run/model/" STC_ADAPTER_BASE;
    stagecoach_json(TRAIN "--lora-rank 2 --steps 1 --out run");
    cr_expect_eq(NUMBER_AT(json_in_file(record), "version"), 1);
    set_key(record, "seed", "\"seven\"");
    must_fail(stagecoach("eval " DATA "--model run/model"), 2, "\"seed\" is \"seven\"");
    set_key(record, "version", "2");
    must_fail(stagecoach("eval " DATA "--model run/model"), 2, "reads only version 1");
}

Test(base, is_not_written_over) {
    put_run();
    must_fail(stagecoach("export run --merge --out base/model --overwrite"), 2, "adapter's base");
    must_fail(stagecoach("train --model run/model " DATA "--out base --overwrite"), 2,
              "adapter's base");
    must_fail(stagecoach("export run/model --merge --out run/model --overwrite"), 2,
              "replace the adapter");
    stagecoach_json("eval " DATA "--model run/model");
}

Test(base, with_fresh_weights_is_drawn_again_from_the_runs_seed) {
    outcome ended = stagecoach(TRAIN "--seed 7 --lora-rank 2 --steps 1 --lr 0 --out run");
    cr_expect(ended.status == 0 && strstr(ended.err, "has random weights"), "%s", ended.err);
    stagecoach_json(TRAIN "--seed 7 --steps 1 --lr 0 --out whole");
    stagecoach_json("export run --merge --out merged");
    cr_expect(same_contents("merged/" STC_WEIGHTS_FILE, "whole/model/" STC_WEIGHTS_FILE));
    cr_expect_float_eq(loss_of("--model run/model"), loss_of("--model whole/model"), 1e-5);
    ended = stagecoach("eval " DATA "--model run/model");
    cr_expect(strstr(ended.err, "the adapter's base has random weights"), "%s", ended.err);
    must_fail(stagecoach("eval " DATA "--model run/model --base-model whole/model"), 2,
              "trained on fresh ones");
}
