// A config gives what the same options give on the command line.
#include "cli/runs.h"

COMMAND_SUITE(config_file);

#define BASE "model: config.json\ndata: text.txt\nbatch_size: 4\n"

static json_t *options_of(const char *line) {
    json_t *options = value_at(stagecoach_json("%s", line), "options");
    json_object_del(options, "out");
    return options;
}

Test(config_file, each_kind_of_value_means_what_it_does_on_the_command_line) {
    put_text("a.yaml", "---\nmodel: config.json # a comment\ndata:\n- text.txt\n- 'text.txt'\n"
                       "batch-size: 4\nsteps: '3'\nlr: 2e-5\neps: !!float 1e-4\nbetas: [0.8, 0.9]\n"
                       "shuffle: no\nexact: Yes\npack: off\nseed: null\nclip:\nval_data: []\n"
                       "freeze: ['*.h.0.*', \"*.wpe.*\"]\npp: 2\nbalance: [4, 2]\n"
                       "offload: [none]\nwarmup_steps: 50%%\nmemory_limit: 1 GiB\n"
                       "save_every: never\ntrace: t.json\ntrace_steps: [1, 2]\n---\n");
    json_t *from_file = options_of("train --config a.yaml --out a");
    json_t *typed = options_of(
        TRAIN "--data text.txt --steps 3 --lr 2e-5 --eps 1e-4 --betas 0.8,0.9 --no-shuffle --exact "
              "--freeze *.h.0.* *.wpe.* --pp 2 --balance 4,2 --offload none --warmup-steps 2 "
              "--memory-limit 1GiB --save-every never --trace t.json --trace-steps 1:2 --out b");
    cr_expect(json_equal(from_file, typed));
    cr_expect(same_weights("a", "b"));
}

Test(config_file, columns_are_a_mapping) {
    put_text("a.jsonl", "{\"q\": \"Why?\", \"the a\": \"So.\", \"label\": 1}\n");
    put_text("a.yaml", "model: config.json\ndata: a.jsonl\ncolumns:\n  prompt: q\n"
                       "  completion: the a\n  label:\n");
    cr_expect_str_eq(STRING_AT(options_of("train --config a.yaml --out run"), "columns"),
                     "prompt=q,completion=the a,label=");
    stagecoach_json("train --config run/config.yaml --out again");
    cr_expect(same_weights("run", "again"));
}

Test(config_file, the_command_line_wins_over_values_lists_flags_and_what_it_excludes) {
    put_text("a.yaml", BASE "epochs: 3\nlr: 0.5\nexact: true\nno_shuffle: true\nresume: true\n"
                            "freeze: [a, b]\n");
    json_t *options = options_of("train --lr 0.25 --steps 1 --config a.yaml --no-exact --shuffle "
                                 "--freeze *.wpe.* --overwrite");
    cr_expect(NUMBER_AT(options, "lr") == 0.25 && NUMBER_AT(options, "steps") == 1);
    cr_expect(json_is_false(value_at(options, "exact")) &&
              json_is_false(value_at(options, "no_shuffle")));
    cr_expect_eq(json_array_size(value_at(options, "freeze")), 1);

    put_text("a.yaml", BASE "steps: 50\n");
    cr_expect_eq(NUMBER_AT(options_of("train --config a.yaml --epochs 0.25"), "steps"), 2);
}

Test(config_file, it_may_be_saved_as_windows_saves_it_or_be_json) {
    static const char text[] = "model: config.json\r\nbatch_size:\t3\r\nseq_len: 5";
    char wide[2 * sizeof text] = "\xff\xfe";
    for (size_t at = 0; text[at]; at++)
        wide[2 + 2 * at] = text[at];
    put_bytes("0.yaml", wide, sizeof wide);
    put_text("1.yaml", "\xef\xbb\xbf%s", text);
    put_text("2.yaml", "{\"model\": \"config.json\",\n\t\"batch_size\": 3, \"seq_len\": 5}");
    const char *plan = stagecoach("plan --model config.json --batch-size 3 --seq-len 5 --pp 1").out;
    for (int index = 0; index < 3; index++) {
        outcome ended = stagecoach("plan --config %d.yaml --pp 1", index);
        cr_expect(ended.status == 0 && strncmp(ended.out, plan, 120) == 0, "%s", ended.err);
    }
    put_text("empty.yaml", "# nothing yet\n");
    stagecoach_json("plan --config empty.yaml");
}

Test(config_file, a_path_leads_from_the_working_directory_and_is_expanded_as_by_a_shell) {
    put_text("configs/text.txt", "too short");
    put_text("configs/a.yaml", BASE);
    cr_expect_eq(
        NUMBER_AT(stagecoach_json("tokenize --config configs/a.yaml"), "tokens"),
        NUMBER_AT(stagecoach_json("tokenize --model config.json --data text.txt"), "tokens"));

    put_text("configs/beside.txt", SENTENCE);
    put_text("configs/b.yaml", "data: beside.txt\n");
    must_fail(stagecoach("train --config configs/b.yaml"), 2,
              "(configs/b.yaml:1: data). A path in a config leads from the working directory");

    cr_assert_eq(setenv("HOME", "configs", 1), 0);
    put_text("c.yaml", "model: config.json\ndata: ~/*.txt\nsteps: 1\n");
    json_t *options = options_of("train --config c.yaml");
    cr_expect_str_eq(STRING_AT(options, "data.0"), "configs/beside.txt");
    cr_expect_str_eq(STRING_AT(options, "data.1"), "configs/text.txt");
}

Test(config_file, the_other_subcommands_take_what_they_share_with_train) {
    put_text("a.yaml", BASE "steps: 2\nseq_len: 8\nout: run\noverwrite: true\ngpus: null\n");
    stagecoach_json("plan --config a.yaml");
    stagecoach_json("tokenize --config a.yaml --show 1");
    cr_expect(!exists("run"));
    stagecoach_json("train --config a.yaml");

    must_fail(stagecoach("eval --config a.yaml --data text.txt"), 2,
              "a.yaml:1: model is what the run starts from");
    must_fail(stagecoach("eval --config a.yaml --model run/model"), 2,
              "a.yaml:2: data is what the run trains on");
    double loss =
        NUMBER_AT(stagecoach_json("eval --model run/model --data text.txt --seq-len 8"), "loss");
    put_text("eval.yaml", "model: run/model\ndata: text.txt\nseq_len: 8\n");
    cr_expect_eq(NUMBER_AT(stagecoach_json("eval --config eval.yaml"), "loss"), loss);
    cr_expect_float_eq(
        NUMBER_AT(stagecoach_json("eval --config a.yaml --model run/model --data text.txt"),
                  "loss"),
        loss, 1e-6);

    put_text("g.yaml", "model: run/model\nprompt: |-\n  the\nmax_new_tokens: 3\n");
    cr_expect_str_eq(stagecoach("generate --config g.yaml").out,
                     stagecoach("generate --model run/model --prompt the --max-new-tokens 3").out);
}

Test(config_file, they_use_the_trained_models_tokenizer_and_skip_what_is_about_the_runs_data) {
    put_text("tokenizer_default.jinja",
             "{{ strftime_now('%%d') }}{%% for m in messages %%}{{ m.role[0] }}:{{ m.content }}<e>"
             "{%% endfor %%}{%% if add_generation_prompt %%}a:{%% endif %%}");
    const char *chat = "{\"turns\": [{\"role\": \"user\", \"content\": \"hi\"}, "
                       "{\"role\": \"assistant\", \"content\": \"ho\"}]}\n";
    put_text("a.jsonl", "%s%s%s", chat, chat, chat);
    put_text("a.yaml", "model: config.json\ntokenizer: bytes\nadd_tokens: <e>\ndata: a.jsonl\n"
                       "chat_template: tokenizer_default.jinja\nchat_date: 01 Jul 2024\n"
                       "columns: {messages: turns}\nval_split: 1\nseq_len: 13\nlr: 0.01\n");
    double loss = NUMBER_AT(stagecoach_json("train --config a.yaml --out run"), "val_loss");
    const char *eval = "eval --config run/config.yaml --model run/model";
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s", eval), "loss"), loss);
    put_text("b.yaml", "model: run/model\ndata: a.jsonl\ncolumns: {messages: turns}\nval_split: 1\n"
                       "chat_date: 02 Jul 2024\n");
    cr_expect_neq(NUMBER_AT(stagecoach_json("eval --config b.yaml"), "loss"), loss);

    put_text("p.jsonl", "{\"prompt\": \"<e>the_quick_brown\"}\n");
    static const char *const asked[] = {"--prompt <e>the_quick_brown", "--prompts p.jsonl"};
    for (int index = 0; index < STC_COUNT(asked); index++) {
        const char *line = "generate --model run/model --max-new-tokens 4";
        outcome ended = stagecoach("%s %s --config run/config.yaml", line, asked[index]);
        cr_expect(ended.status == 0 && !strstr(ended.err, "warning"), "%s", ended.err);
        cr_expect_str_eq(ended.out, stagecoach("%s %s", line, asked[index]).out);
    }
    cr_expect_str_eq(stagecoach("tokenize --config run/config.yaml --text a<e>").out,
                     stagecoach("tokenize --model run/model --text a<e>").out);
}

Test(config_file, held_out_data_and_weights_work_from_a_file_and_from_the_runs) {
    FILE *file = fopen("a.jsonl", "we");
    cr_assert(file);
    for (int record = 0; record < 12; record++)
        fprintf(file, "{\"text\": \"%.*s\"}\n", 2 + record, SENTENCE);
    cr_assert_eq(fclose(file), 0);
    put_text("b.jsonl", "{\"text\": \"one\"}\n{\"text\": \"two\"}\n{\"text\": \"six\"}\n");
    put_text("a.yaml", "model: config.json\ndata: [a.jsonl, b.jsonl]\ndata_weights: [3, 1]\n"
                       "val_split: 0.25\nseed: 3\nsteps: 2\nadd_tokens: [fox, '[a, b]']\n");
    json_t *summary = stagecoach_json("train --config a.yaml --out run");
    cr_expect_str_eq(STRING_AT(summary, "options.data_weights"), "3,1");
    stagecoach_json("train --config run/config.yaml --out again");
    cr_expect(same_weights("run", "again"));

    const char *eval = "eval --config run/config.yaml --model run/model";
    cr_expect_float_eq(NUMBER_AT(stagecoach_json("%s", eval), "loss"),
                       NUMBER_AT(summary, "val_loss"), 1e-6);
    cr_expect_eq(NUMBER_AT(stagecoach_json("%s --data a.jsonl", eval), "tokens"),
                 NUMBER_AT(stagecoach_json("eval --model run/model --data a.jsonl"), "tokens"));
    cr_expect(json_is_null(
        value_at(options_of("train --config a.yaml --val-data text.txt"), "val_split")));
}

Test(config_file, a_resumed_run_takes_it_as_typed_and_keeps_its_warm_up) {
    put_text("a.yaml", BASE "steps: 4\nwarmup_steps: 50%%\nout: run\nresume: true\n");
    stagecoach_json("train --config a.yaml");
    cr_expect_eq(NUMBER_AT(options_of("train --config a.yaml --steps 8"), "warmup_steps"), 2);
    cr_expect_eq(NUMBER_AT(options_of("train --config a.yaml --steps 9"), "warmup_steps"), 2);

    put_text("a.yaml", BASE "steps: 10\nwarmup_steps: 10%%\nout: run\nresume: true\n");
    must_fail(stagecoach("train --config a.yaml"), 2, "a.yaml:5: warmup_steps");
    cr_expect_eq(
        NUMBER_AT(options_of("train --config a.yaml --allow-change warmup-steps"), "warmup_steps"),
        1);
}

Test(config_file, ranks_of_mpirun_each_read_it) {
    put_text("a.yaml", BASE "steps: 2\npp: 2\n");
    outcome ended = mpirun("-n 2 stagecoach train --config a.yaml --out ranks");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    stagecoach_json(TRAIN "--steps 2 --out alone");
    cr_expect(same_weights("ranks", "alone"));
}
