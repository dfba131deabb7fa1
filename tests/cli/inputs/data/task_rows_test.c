// What the command does alike for every task that has a format of its own.
#include "cli/runs.h"

typedef struct sample {
    const char *task, *model, *unit;
    const char *first_two, *last; // records
    const char *table;            // all three
    int last_targets, last_inputs;
    const char *last_shown;
} sample;

static const sample samples[] = {
    {"seq2seq", "t5.json", "token",
     "{\"prompt\": \"abcde\", \"completion\": \"f\"}\n{\"prompt\": \"g\", \"completion\": "
     "\"hi\"}\n",
     "{\"prompt\": \"jk\", \"completion\": \"lmn\"}\n",
     "prompt,completion\nabcde,f\ng,hi\njk,lmn\n", 3, 5,
     "row 3: 3 inputs, 3 targets\njk\n>«lmn»\n"},
    {"classify", "config.json", "record",
     "{\"text\": \"abcde\", \"label\": \"x\"}\n{\"text\": \"f\", \"label\": \"y\"}\n",
     "{\"text\": \"ghi\", \"label\": \"y\"}\n", "text,label\nabcde,x\nf,y\nghi,y\n", 1, 3,
     "row 3: 3 inputs, 1 target\nghi\ntargets: 1\n"},
    {"dpo", "config.json", "pair",
     "{\"prompt\": \"abcd\", \"chosen\": \"e\", \"rejected\": \"f\"}\n"
     "{\"prompt\": \"g\", \"chosen\": \"h\", \"rejected\": \"i\"}\n",
     "{\"prompt\": \"jk\", \"chosen\": \"lm\", \"rejected\": \"n\"}\n",
     "prompt,chosen,rejected\nabcd,e,f\ng,h,i\njk,lm,n\n", 1, 5,
     "jk«lm»\n\nrow 3, document 2:\njk«n»\n"},
};

static void enter(void) {
    command_enter();
    put_text("t5.json",
             "{\"model_type\": \"t5\", \"vocab_size\": 256, \"d_model\": 8, \"d_kv\": 4, "
             "\"num_heads\": 2, \"d_ff\": 8, \"num_layers\": 1, "
             "\"decoder_start_token_id\": 62}");
}

TestSuite(task_rows, .init = enter, .fini = command_leave);

// Gives false past the last.
static bool put_files(const sample *of) {
    if (of == samples + STC_COUNT(samples))
        return false;
    put_text("all.jsonl", "%s%s", of->first_two, of->last);
    put_text("last.jsonl", "%s", of->last);
    put_text("all.csv", "%s", of->table);
    return true;
}

Test(task_rows, the_records_choose_the_task_and_a_short_batch_counts_only_its_rows) {
    for (const sample *each = samples; put_files(each); each++) {
        outcome trained = stagecoach("train --model %s --data all.csv --batch-size 2 --no-shuffle "
                                     "--lr 0 --dropout 0 --pp 1 --out %s",
                                     each->model, each->task);
        cr_assert_eq(trained.status, 0, "%s", trained.err);
        char rate[32], path[64];
        snprintf(rate, sizeof rate, " %ss/s", each->unit);
        cr_expect(strstr(trained.err, rate) && strstr(trained.out, rate), "%s", trained.err);
        cr_expect_not(strstr(trained.err, "packed"));
        snprintf(path, sizeof path, "%s/metrics.jsonl", each->task);
        json_t *steps = json_lines_in_file(path);
        json_t *alone =
            stagecoach_json("eval --model %s/model --data last.jsonl --pp 1%s", each->task,
                            strcmp(each->task, "dpo") == 0 ? " --reference dpo/model" : "");
        cr_expect_str_eq(STRING_AT(alone, "task"), each->task);
        cr_expect_float_eq(NUMBER_AT(steps, "1.loss"), NUMBER_AT(alone, "loss"), 1e-5);
        cr_expect_eq(NUMBER_AT(steps, "1.tokens"), each->last_targets);
        cr_expect_eq(NUMBER_AT(steps, "1.input_tokens"), each->last_inputs);
        cr_expect_eq(json_is_null(value_at(alone, "perplexity")), strcmp(each->unit, "token") != 0);
    }
}

Test(task_rows, a_plan_has_the_memory_of_the_run_and_needs_no_data) {
    for (const sample *each = samples; put_files(each); each++) {
        const char *options = "--data all.jsonl --val-data last.jsonl --batch-size 3 --pp 2";
        json_t *plan = stagecoach_json("plan --model %s %s", each->model, options);
        json_t *run =
            stagecoach_json("train --model %s %s --out %s", each->model, options, each->task);
        cr_expect_str_eq(STRING_AT(plan, "task"), each->task);
        cr_expect_eq(NUMBER_AT(plan, "ranks.1.planned_bytes"),
                     NUMBER_AT(run, "ranks.1.planned_bytes"));
        cr_expect_float_eq(NUMBER_AT(plan, "tokens_per_step"), NUMBER_AT(run, "tokens"), 1e-9);
        cr_expect_float_eq(NUMBER_AT(plan, "input_tokens_per_step"), NUMBER_AT(run, "input_tokens"),
                           1e-9);
        plan = stagecoach_json("plan --model %s --task %s --seq-len 10 --batch-size 3", each->model,
                               each->task);
        cr_expect_eq(NUMBER_AT(plan, "input_tokens_per_step"),
                     strcmp(each->task, "classify") == 0 ? 30 : 60);
        stagecoach_json("plan --model %s --task %s --seq-len 10 --data elsewhere.jsonl",
                        each->model, each->task);
    }
}

Test(task_rows, a_run_resumes_with_its_model_named_again_and_its_data_as_a_table) {
    for (const sample *each = samples; put_files(each); each++) {
        must_run("rm", "-rf whole run");
        stagecoach_json("train --model %s --data all.jsonl --batch-size 2 --steps 4 --save-every 2 "
                        "--out whole",
                        each->model);
        copy_as_killed("whole", "run", 2);
        stagecoach_json("train --model %s --data all.csv --resume --out run", each->model);
        cr_expect(same_weights("whole", "run"), "%s", each->task);
    }
}

Test(task_rows, tokenize_shows_them) {
    for (const sample *each = samples; put_files(each); each++) {
        outcome shown = stagecoach("tokenize --model %s --data all.jsonl --show 3", each->model);
        cr_expect(strstr(shown.out, each->last_shown), "%s%s", shown.out, shown.err);
    }
    put_files(&samples[0]);
    json_t *listed = stagecoach_json("tokenize --model t5.json --data last.jsonl --show 1");
    cr_expect_eq(NUMBER_AT(listed, "shown.0.source_ids.1"), 'k');
    must_fail(stagecoach("tokenize --task causal --data all.csv"), 2, "add --model");
}

Test(task_rows, other_data_is_refused) {
    put_text("texts.jsonl", "\n{\"text\": \"abc\"}\n");
    for (const sample *each = samples; put_files(each); each++) {
        static const char *const cases[][2] = {
            {"all.jsonl --pack", "--pack joins records, but the task"},
            {"all.jsonl text.txt", "text.txt holds plain text"},
            {"all.jsonl texts.jsonl", "texts.jsonl, line 2: the record has \"text\", but needs"},
            {"all.jsonl --val-data texts.jsonl", "; the task for such a record is causal"},
            {"all.jsonl --seq-len 2 --overlong error", "all.jsonl, line 1: the record needs a row"},
        };
        for (int index = 0; index < STC_COUNT(cases); index++)
            must_fail(stagecoach("train --model %s --data %s", each->model, cases[index][0]), 2,
                      cases[index][1]);
    }
}
