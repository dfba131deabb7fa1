// Training an adapter, and what then becomes of it.
#include "cli/lora/adapters.h"

#include <math.h>
#include <sys/stat.h>

COMMAND_SUITE(lora);

#define CONFIG "run/model/" STC_ADAPTER_CONFIG

static void expect_alike(double loss, double other) {
    cr_expect(fabs(loss - other) < 1e-5 * other, "%.9f is not %.9f", loss, other);
}

Test(lora, a_run_starts_as_its_base_and_leaves_an_adapter_that_scores_as_the_run_did) {
    static const char *const families[] = {"gpt2", "llama", "qwen2", "qwen3"};
    for (int index = 0; index < STC_COUNT(families); index = grid_next(index)) {
        put_base(families[index], "");
        double before = loss_of("--model base/model");
        stagecoach_json(LORA "--steps 1 --lr 0 --out run --overwrite");
        expect_alike(loss_of("--model run/model"), before);

        stagecoach_json(LORA "--steps 8 --lr 1e-2 --val-data text.txt --out run --overwrite");
        double after = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "7.val_loss");
        cr_expect_lt(after, 0.95 * before);
        cr_expect_eq(loss_of("--model run/model"), after);
        cr_expect_eq(loss_of("--model run/checkpoints/step-8"), after);
        stagecoach_json("export run --merge --out merged --overwrite");
        expect_alike(loss_of("--model merged"), after);
        const char *generate = "generate --temperature 0 --max-new-tokens 8 --prompt the --model";
        cr_expect(json_equal(stagecoach_json("%s run/model", generate),
                             stagecoach_json("%s merged", generate)));
    }
}

Test(lora, the_defaults_are_twice_the_rank_every_linear_layer_and_a_higher_rate) {
    put_base("llama", "");
    json_t *run = stagecoach_json(LORA "--steps 1 --out run");
    cr_expect_eq(NUMBER_AT(run, "options.lr"), 2e-4);
    cr_expect_eq(NUMBER_AT(run, "options.lora_alpha"), 8);
    double trained = NUMBER_AT(run, "model.parameters") - NUMBER_AT(run, "model.frozen_parameters");
    cr_expect_eq(trained, 2 * 4 * (2 * (16 + 16) + 2 * (16 + 8) + 3 * (16 + 24)));
    json_t *config = json_in_file(CONFIG);
    cr_expect_eq(json_array_size(value_at(config, "target_modules")), 7);
    cr_expect_str_eq(STRING_AT(config, "target_modules.0"), "q_proj");
    cr_expect_eq(NUMBER_AT(config, "lora_dropout"), 0);
    cr_expect(!exists("run/model/config.json") && !exists("run/model/" STC_WEIGHTS_FILE));
    json_t *plan = stagecoach_json("plan --model base/model --lora-rank 4 --save-every never");
    cr_expect_eq(NUMBER_AT(plan, "disk_bytes"), trained * sizeof(float));
}

Test(lora, targets_choose_layers_by_a_glob_over_the_ends_of_their_names) {
    put_base("gpt2", "");
    stagecoach_json(LORA "--steps 1 --lora-targets c_attn --lora-targets h.1.mlp.c_p* --out run");
    json_t *targets = json_pack("[ss]", "c_attn", "1.mlp.c_proj");
    cr_expect(json_equal(value_at(json_in_file(CONFIG), "target_modules"), targets));
    json_decref(targets);
    cr_expect(json_is_true(value_at(json_in_file(CONFIG), "fan_in_fan_out")));
    cr_expect(stc_type_equal(tensor_of("run", "transformer.h.0.attn.c_attn.lora_B.weight"),
                             STC_TYPE(STC_F32, 48, 4)));
    cr_expect(stc_type_equal(tensor_of("run", "transformer.h.1.mlp.c_proj.lora_A.weight"),
                             STC_TYPE(STC_F32, 4, 64)));
    cr_expect_eq(tensor_of("run", "transformer.h.0.mlp.c_proj.lora_A.weight").axes, 0);
}

Test(lora, options_that_name_nothing_or_would_do_nothing_are_refused_before_any_work) {
    static const char *const cases[][2] = {
        {"--lora-rank 4 --lora-targets q_proj --lora-targets query", "target 'query' matches no"},
        {"--lora-rank 4 --lora-targets lm_head", "model.layers.0.self_attn.q_proj"},
        {"--lora-rank 4 --lora-targets *norm", "target '*norm'"},
        {"--lora-rank 4 --freeze *.0.*", "--lora-targets"},
        {"--lora-rank 0", "--lora-rank"},
        {"--lora-alpha 4", "--lora-alpha does nothing alone"},
        {"--lora-dropout 0.1", "--lora-dropout does nothing alone"},
        {"--lora-targets q_proj", "--lora-targets does nothing alone"},
        {"--quantize nf4", "add --lora-rank"},
        {"--quantize nf4 --freeze embed_tokens.weight", "nothing can be quantized"},
        {"--base-model base/model", "is no adapter"},
    };
    put_base("llama", "");
    for (int index = 0; index < STC_COUNT(cases); index++)
        must_fail(stagecoach("train --model base/model " DATA "--out run %s", cases[index][0]), 2,
                  cases[index][1]);
    cr_expect(!exists("run/metrics.jsonl"));
    stagecoach_json(TRAIN "--steps 1 --out whole");
    must_fail(stagecoach("export whole --merge --out merged"), 2, "trained without LoRA");
    must_fail(stagecoach("train --model whole/checkpoints/step-1 " DATA "--lora-rank 4"), 2,
              "cannot be an adapter's base");
}

#define EXACT                                                                                      \
    LORA "--lora-dropout 0.2 --lora-alpha 3 --quantize nf4 --steps 4 --lr 1e-2 --exact "           \
         "--micro-batch-size 1 --save-every 2 "

Test(lora, the_adapter_has_the_same_bytes_at_every_layout_and_after_resuming_at_another) {
    static const char *const layouts[] = {
        "--pp 3 --dp 1 --schedule zb1p", "--pp 1 --dp 2 --shard none --recompute always",
        "--pp 2 --dp 2 --shard full", "--pp 1 --dp 4 --shard hybrid --shard-size 2",
        "--pp 2 --dp 3 --shard grad-op --offload optimizer"};
    put_base("gpt2", "");
    stagecoach_json(EXACT "--pp 1 --dp 1 --out whole");
    for (int index = 0; index < STC_COUNT(layouts); index = grid_next(index)) {
        stagecoach_json(EXACT "%s --out run --overwrite", layouts[index]);
        expect_same_folder("run/model", "whole/model");
        must_run("rm", "-rf resumed");
        copy_as_killed("whole", "resumed", 2);
        stagecoach_json("train --out resumed --resume %s", layouts[index]);
        expect_same_run("resumed", "whole");
    }
    stagecoach_json("export whole --out exported");
    expect_same_folder("exported", "whole/model");
}

Test(lora, ranks_under_mpirun_train_and_merge_as_threads_do) {
    put_base("llama", "");
    stagecoach_json(EXACT "--pp 1 --dp 1 --out threads");
    outcome ended = mpirun("-n 2 stagecoach " EXACT "--dp 2 --shard full --out ranks");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    expect_same_folder("ranks/model", "threads/model");
    stagecoach_json("export threads --merge --out one");
    cr_expect_eq(mpirun("-n 2 stagecoach export ranks --merge --out two").status, 0);
    expect_same_folder("one", "two");
}

Test(lora, a_resumed_run_refuses_other_settings_and_its_steps_hold_none_of_the_base) {
    static const char *const changes[] = {"--lora-rank 8", "--lora-alpha 4", "--lora-dropout 0",
                                          "--lora-targets q_proj", "--quantize int8"};
    put_base("llama", "\"vocab_size\": 4096");
    stagecoach_json(EXACT "--tokenizer bytes --pp 1 --dp 1 --out run");
    for (int index = 0; index < STC_COUNT(changes); index++) {
        stc_path name;
        must_succeed(stc_path_format(&name, "--allow-change %.*s",
                                     (int)strcspn(changes[index], " ") - 2, changes[index] + 2));
        must_fail(stagecoach("train --out run --resume --steps 6 %s", changes[index]), 2,
                  name.text);
    }
    outcome ended = stagecoach("train --out run --resume --lora-rank 8 --allow-change lora-rank");
    cr_expect(ended.status == 2 && strstr(ended.err, "an adapter of rank 4"), "%s", ended.err);
    stagecoach_json(EXACT "--tokenizer bytes --out run --resume --steps 6");

    struct stat base;
    cr_assert_eq(stat("base/model/" STC_WEIGHTS_FILE, &base), 0);
    outcome size =
        stagecoach_wait(program_start("/usr/bin/env", "du -sb run/checkpoints/step-6", NULL));
    cr_expect_lt(strtol(size.out, NULL, 10), base.st_size / 4);
}

Test(lora, a_base_is_quantized_as_in_the_run_and_merged_as_the_run_saw_it) {
    static const char *const formats[] = {"nf4", "int8"};
    put_base("qwen2", "");
    for (int index = 0; index < STC_COUNT(formats); index++) {
        stagecoach_json(LORA "--quantize %s --steps 3 --lr 1e-2 --val-data text.txt --out run "
                             "--overwrite",
                        formats[index]);
        double scored = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "2.val_loss");
        cr_expect_eq(loss_of("--model run/model"), scored);
        cr_expect_eq(loss_of("--model run/checkpoints/step-3"), scored);
        cr_expect_neq(loss_of("--model run/model --quantize none"), scored);
        stagecoach_json("export run/model --merge --out merged --overwrite");
        expect_alike(loss_of("--model merged"), scored);
        json_t *next =
            stagecoach_json("train --model run/model " DATA "--steps 1 --lr 0 --out next "
                            "--overwrite");
        cr_expect_str_eq(STRING_AT(next, "options.quantize"), formats[index]);
        expect_same_folder("next/model", "run/model");
    }
    stagecoach_json("export run --merge --quantize none --out merged --overwrite");
    expect_alike(loss_of("--model merged"), loss_of("--model run/model --quantize none"));
    must_fail(stagecoach("export run --quantize none --out adapter"), 2, "add --merge");
    stagecoach_json(LORA "--quantize nf4 --steps 1 --lr 0 --out run --overwrite");
    expect_alike(loss_of("--model base/model --quantize nf4"), loss_of("--model run/model"));
}

Test(lora, an_adapter_is_trained_further_at_its_own_rank_and_targets) {
    put_base("llama", "");
    stagecoach_json(LORA "--lora-targets v_proj --lora-dropout 0.1 --steps 2 --lr 1e-2 --out run");
    const char *line = "train --model run/model " DATA "--lr-schedule constant";
    must_fail(stagecoach("%s --lora-rank 8", line), 2, "an adapter of rank 4");
    must_fail(stagecoach("%s --lora-targets [qv]_proj", line), 2, "nothing for model.layers.0");
    json_t *next = stagecoach_json("%s --steps 4 --save-every 2 --out next", line);
    cr_expect_eq(NUMBER_AT(next, "options.lora_dropout"), 0.1);
    cr_expect_eq(NUMBER_AT(next, "options.lr"), 2e-4);
    cr_expect_lt(loss_of("--model next/model"), loss_of("--model run/model"));
    copy_as_killed("next", "resumed", 2);
    stagecoach_json("%s --out resumed --resume", line);
    expect_same_run("resumed", "next");
}

Test(lora, the_markers_of_a_chat_get_trained_rows_and_the_rest_of_the_tables_none) {
    static const char *const bases[] = {"\"tie_word_embeddings\": true",
                                        "\"tie_word_embeddings\": false", "\"vocab_size\": 264"};
    put_text("chats.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"ping\"}, "
                            "{\"role\": \"assistant\", \"content\": \"pong\"}]}\n");
    const char *chats = "--data chats.jsonl --batch-size 1";
    for (int index = 0; index < STC_COUNT(bases); index = grid_next(index)) {
        put_base("llama", bases[index]);
        stagecoach_json("train --model base/model %s --lora-rank 8 --chat-template chatml --pp 2 "
                        "--steps 80 --lr 3e-2 --save-every 40 --out run --overwrite",
                        chats);
        const char *rows = "model.embed_tokens.token_adapter.trainable_tokens_delta";
        cr_expect(stc_type_equal(tensor_of("run", rows), STC_TYPE(STC_F32, 2, 16)));
        cr_expect_eq(tensor_of("run", "lm_head.token_adapter.trainable_tokens_delta").axes,
                     index ? 2 : 0);
        cr_expect_eq(tensor_of("run", "model.embed_tokens.weight").axes, 0);

        stagecoach_json("export run --merge --out merged --overwrite");
        const char *generate = "generate --chat --prompt ping --temperature 0 --model";
        json_t *reply = stagecoach_json("%s run/model", generate);
        cr_expect_str_eq(STRING_AT(reply, "text"), "pong");
        cr_expect_eq(NUMBER_AT(reply, "ids.4"), 257);
        cr_expect(json_equal(stagecoach_json("%s merged", generate), reply));
        must_run("rm", "-rf resumed");
        copy_as_killed("run", "resumed", 40);
        stagecoach_json("train --out resumed --resume --pp 1");
        expect_same_run("resumed", "run");
    }
}

Test(lora, merging_rounds_to_16_bits_only_when_it_is_told_to_itself) {
    put_base("llama", "");
    stagecoach_json(LORA "--steps 2 --lr 1e-2 --export-dtype bf16 --out run");
    stagecoach_json("export run --merge --out merged");
    expect_alike(loss_of("--model merged"), loss_of("--model run/checkpoints/step-2"));
    stagecoach_json("export run --merge --export-dtype bf16 --out rounded");
    cr_expect_str_eq(STRING_AT(json_in_file("rounded/config.json"), "dtype"), "bfloat16");
}

Test(lora, a_run_with_no_steps_is_exported_from_its_adapter) {
    put_base("llama", "");
    stagecoach_json(LORA "--steps 2 --lr 1e-2 --save-every never --out run");
    stagecoach_json("export run --merge --out merged");
    expect_alike(loss_of("--model merged"), loss_of("--model run/model"));
    must_fail(stagecoach("export run --merge --out run/model --overwrite"), 2,
              "replace the adapter");
    must_fail(stagecoach("eval " DATA "--model run"), 2, "the folder model/ inside it");
    must_fail(stagecoach("eval " DATA "--model " CONFIG), 2, "the folder that it is in");
}

Test(lora, an_adapter_and_a_model_replace_each_other_whole) {
    put_base("llama", "");
    stagecoach_json(LORA "--steps 1 --out run");
    stagecoach_json("export run --merge --out folder");
    must_fail(stagecoach("export run --out folder"), 2, "add --overwrite");
    stagecoach_json("export run --out folder --overwrite");
    expect_same_folder("folder", "run/model");
    stagecoach_json("train --model base/model " DATA "--steps 1 --out run --overwrite");
    cr_expect(!exists(CONFIG) && !exists("run/model/" STC_ADAPTER_WEIGHTS));
}
