// The task classify, from records to a folder.
#include "cli/mesh/families.h"
#include "cli/runs.h"

#include <stdio.h>

COMMAND_SUITE(classify);

enum { GPT2, LLAMA, BERT = 4 };

#define CLASSIFY "train --model config.json --batch-size 5 --micro-batch-size 2 --overwrite "
#define BRIEFLY CLASSIFY "--steps 1 --save-every never --out run "

static const char *const texts[] = {"a good inn", "bad oats",   "so so",  "good", "a bad, bad road",
                                    "so long",    "good horse", "is bad", "so"};

// Each of the three labels is spelled as JSON, and goes with one word of the texts.
static void put_records(const char *path, const char *good, const char *bad, const char *so) {
    FILE *file = fopen(path, "w");
    cr_assert(file);
    for (int index = 0; index < STC_COUNT(texts); index++)
        fprintf(file, "{\"text\": \"%s\", \"label\": %s}\n", texts[index],
                (const char *[]){good, bad, so}[index % 3]);
    cr_assert_eq(fclose(file), 0);
}

static void put_named(int family) {
    put_family(family);
    put_records("named.jsonl", "\"good\"", "\"bad\"", "\"so\"");
}

static void expect_labels(const char *folder, const char *json) {
    stc_path path;
    must_succeed(stc_path_join(folder, "config.json", &path));
    char *found = scratch_keep(json_dumps(value_at(json_in_file(path.text), "id2label"), 0));
    cr_expect_str_eq(found, json);
}

#define NAMED "{\"0\": \"bad\", \"1\": \"good\", \"2\": \"so\"}"

Test(classify, it_follows_from_the_records_and_is_learnt) {
    for (int family = LLAMA; family <= BERT; family += BERT - LLAMA) {
        put_named(family);
        json_t *summary = stagecoach_json(
            CLASSIFY
            "--data named.jsonl --val-data named.jsonl --steps 60 --lr 3e-3 --dropout 0 --out run");
        cr_expect_str_eq(STRING_AT(summary, "task"), "classify");
        expect_labels("run/model", NAMED);
        cr_expect_not(exists("run/model/generation_config.json"));
        json_t *steps = json_lines_in_file("run/metrics.jsonl");
        cr_expect_lt(NUMBER_AT(steps, "0.accuracy"), 1);
        cr_expect_eq(NUMBER_AT(steps, "59.val_accuracy"), 1);
        json_t *scored = stagecoach_json("eval --model run/model --data named.jsonl");
        cr_expect_eq(NUMBER_AT(scored, "accuracy"), 1);
        cr_expect_float_eq(NUMBER_AT(scored, "loss"), NUMBER_AT(steps, "59.val_loss"), 1e-6);
    }
}

Test(classify, a_fresh_head_follows_the_labels) {
    static const char *const cases[][5] = {
        {"1", "0", "1", "", "{\"0\": \"LABEL_0\", \"1\": \"LABEL_1\"}"},
        {"true", "false", "true", "", "{\"0\": \"LABEL_0\", \"1\": \"LABEL_1\"}"},
        {"2.0", "0", "2", "", "{\"0\": \"LABEL_0\", \"1\": \"LABEL_1\", \"2\": \"LABEL_2\"}"},
        {"1", "-0.5", "3", "", "{\"0\": \"LABEL_0\"}"},
        {"\" good\"", "\"bad \"", "\"so\"", "", NAMED},
        {"1", "\"bad\"", "2", "--labels bad,good,so", NAMED},
        {"1", "-1", "1", "--labels=-1,1", "{\"0\": \"-1\", \"1\": \"1\"}"},
        {"1", "\"bad\"", "2", "--labels bad\t,\tgood,so", NAMED},
        {"5", "1", "3", "--labels stars", "{\"0\": \"stars\"}"},
    };
    put_family(GPT2);
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_records("data.jsonl", cases[index][0], cases[index][1], cases[index][2]);
        stagecoach_json(BRIEFLY "--data data.jsonl %s", cases[index][3]);
        expect_labels("run/model", cases[index][4]);
    }
}

Test(classify, labels_that_are_ambiguous_are_refused) {
    static const char *const cases[][4] = {
        {"1", "-1", "0", "-1 is not an index"},
        {"1", "20240101", "0", "20240101 is not an index"},
        {"0.5", "1", "\"n/a\"", "line 3: with the label \"n/a\" there are both names and scores"},
        {"\"1\"", "\"2,5\"", "\"3\"", "line 2: the label \"2,5\" could be a name or a score"},
        {"\"1.5\"", "\"2\"", "\"3\"", "line 1: the label \"1.5\" could be a name or a score"},
        {"0", "1", "\"n/a\"", "line 3: with the label \"n/a\" there are both names and indices"},
        {"\"good\"", "\"bad\"", "\"Good.\"", "line 3: the label \"Good.\" is another spelling"},
        {"\"\\u00e9\"", "\"e\\u0301\"", "\"a\"", "is another spelling"},
        {"null", "0", "1", "line 1: the record has \"text\", \"label\" (null), but needs"},
        {"\"a\"", "\"a\"", "\"a\"", "every record has the label \"a\""},
        {"0", "[0, 1]", "1", "line 2: \"label\" is a list"},
        {"0", "1", "null", "line 3"},
        {"\"a\"", "\" \"", "\"b\"", "line 2: \"label\" must be a number, or a name"},
    };
    put_family(GPT2);
    for (int index = 0; index < STC_COUNT(cases); index++) {
        put_records("data.jsonl", cases[index][0], cases[index][1], cases[index][2]);
        must_fail(stagecoach(BRIEFLY "--data data.jsonl"), 2, cases[index][3]);
    }
    put_named(GPT2);
    must_fail(stagecoach(BRIEFLY "--data named.jsonl --labels a,b,a"), 2, "\"a\" is named twice");
    must_fail(stagecoach(BRIEFLY "--data text.txt --labels a,b"), 2, "--labels");
    cr_expect_not(exists("run"));
}

Test(classify, a_head_is_kept_and_takes_only_its_own_labels) {
    put_named(BERT);
    stagecoach_json(CLASSIFY "--data named.jsonl --steps 2 --out first");
#define AGAIN "train --model first/model --steps 1 --lr 0 --overwrite --out run --data data.jsonl "
    put_records("data.jsonl", "\"good\"", "0", "\"good\"");
    stagecoach_json(AGAIN);
    cr_expect(same_weights("run", "first"));
    expect_labels("run/model", NAMED);
    must_fail(stagecoach(AGAIN "--labels bad,good"), 2, "a head for 3 labels");
    must_fail(stagecoach(AGAIN "--labels good,bad,so"), 2, "has \"bad\" as its label 0");

    static const char *const foreign[] = {"\"great\"", "\"good.\"", "3", "-1", "0.5"};
    for (int index = 0; index < STC_COUNT(foreign); index++) {
        put_records("data.jsonl", "1", "\"bad\"", foreign[index]);
        outcome refused = stagecoach(AGAIN);
        must_fail(refused, 2, "data.jsonl, line 3: the model has no label ");
        must_fail(refused, 2, "it has \"bad\", \"good\", \"so\", or their indices from 0 to 2");
    }
    must_fail(stagecoach(CLASSIFY "--data named.jsonl --val-data data.jsonl --out other"), 2,
              "data.jsonl, line 3: the model has no label 0.5");
    must_fail(stagecoach("eval --model first/model --data records.jsonl"), 2,
              "records.jsonl, line 1");
    must_fail(stagecoach("generate --model first/model --prompt a"), 2, "classif");
}

Test(classify, an_index_is_not_taken_where_the_names_are_numbers) {
    put_family(GPT2);
    put_records("data.jsonl", "2", "1", "0");
    must_fail(stagecoach(BRIEFLY "--data data.jsonl --labels 1,2,3"), 2,
              "line 3: the model has no label 0; it has \"1\", \"2\", \"3\"\n");
}

Test(classify, a_label_finds_its_class_however_both_are_spelled) {
    static const char *const cases[][4] = {
        {"a.jsonl", "true", "true,false", "0"}, {"a.jsonl", "false", "True,False", "1"},
        {"a.jsonl", "true", "YES,NO", "0"},     {"a.jsonl", "true", "ham,spam", "1"},
        {"a.jsonl", "1", "0.5,2.0,1.0", "2"},   {"a.jsonl", "1", "1.0,other", "0"},
        {"a.csv", "01", "02,03,01", "2"},       {"a.csv", "+1", "+1,-1", "0"},
        {"a.csv", "1.10", "1.1,1.2,1.10", "2"}, {"a.csv", "2.0", "1,2,3", "1"},
        {"a.csv", "1.0", "bad,good", "1"},      {"a.csv", "a.b", "a,a.b", "1"},
    };
    put_family(GPT2);
    for (int index = 0; index < STC_COUNT(cases); index++) {
        const char *const *each = cases[index];
        char text[64];
        snprintf(text, sizeof text,
                 strstr(each[0], "csv") ? "text,label\nx,%s\n"
                                        : "{\"text\": \"x\", \"label\": %s}\n",
                 each[1]);
        put_text(each[0], "%s", text);
        outcome shown = stagecoach("tokenize --model config.json --show 1 --data %s --labels %s",
                                   each[0], each[2]);
        snprintf(text, sizeof text, "targets: %s\n", each[3]);
        cr_expect(strstr(shown.out, text), "%s among %s: %s%s", each[1], each[2], shown.out,
                  shown.err);
    }
}

Test(classify, a_resumed_run_keeps_its_labels_whatever_its_new_data_has) {
    put_named(LLAMA);
    stagecoach_json("train " RAGGED "--steps 1 --out base");
    put_records("fewer.jsonl", "\"so\"", "\"so\"", "\"so\"");
    put_records("other.jsonl", "\"a\"", "\"bad\"", "\"good\"");
    for (int rank = 0; rank <= 2; rank += 2) {
        stagecoach_json("train --model base/model --data named.jsonl --steps 2 --save-every 1 %s "
                        "--overwrite --out whole",
                        rank ? "--lora-rank 2" : "");
        must_run("rm", "-rf run");
        copy_as_killed("whole", "run", 1);
#define RESUME "train --resume --model base/model --out run --allow-change data "
        must_fail(stagecoach(RESUME "--data other.jsonl --allow-change model"), 2,
                  "line 1: the model has no label \"a\"");
        stagecoach_json(RESUME "--data fewer.jsonl");
        stagecoach_json("eval --model run/model --data named.jsonl");
    }
}

#define ADAPT "train --data named.jsonl --steps 1 --lora-rank 2 --save-every never --out run "

Test(classify, an_adapter_that_names_no_labels_has_those_of_its_bases_head) {
    put_named(BERT);
    stagecoach_json(CLASSIFY "--data named.jsonl --steps 1 --out base");
    stagecoach_json(ADAPT "--model base/model");
    double loss = NUMBER_AT(stagecoach_json("eval --model run/model --data named.jsonl"), "loss");
    must_run("rm", "run/model/adapter_base.json"); // which leaves what PEFT writes
    cr_expect_eq(NUMBER_AT(stagecoach_json("eval --model run/model --data named.jsonl"), "loss"),
                 loss);
}

Test(classify, an_adapter_opens_whatever_problem_its_headless_base_names) {
    put_named(LLAMA);
    stagecoach_json("train " RAGGED "--steps 1 --out base");
    json_t *config = json_in_file("base/model/config.json");
    json_object_set_new(config, "problem_type", json_string("regression"));
    cr_assert_eq(json_dump_file(config, "base/model/config.json", 0), 0);
    stagecoach_json(ADAPT "--model base/model");
    stagecoach_json("eval --model run/model --data named.jsonl");
}

Test(classify, a_config_and_its_weights_must_agree_on_the_head) {
    put_named(LLAMA);
    stagecoach_json(CLASSIFY "--data named.jsonl --steps 1 --out head");
    stagecoach_json("train " RAGGED "--steps 1 --out plain");
    must_run("mv", "head/model/config.json swapped.json");
    must_run("mv", "plain/model/config.json head/model/");
    must_run("mv", "swapped.json plain/model/config.json");
    must_fail(stagecoach("eval --model plain/model --data named.jsonl"), 2,
              "no tensor score.weight");
    must_fail(stagecoach("train --model head/model --data named.jsonl"), 2,
              "has a head (score.weight), but its config does not say");
}

Test(classify, no_layout_changes_a_byte_under_exact) {
    static const char *const layouts[] = {
        "--pp 2 --dp 2 --shard full --recompute always",
        "--pp 1 --dp 1 --tp 2 --cp 2 --recompute selective",
        "--pp 2 --dp 1 --tp 4 --schedule zbv",
    };
    for (int turn = 0; turn<4; turn += GRID_STRIDE> 1 ? 3 : 1) {
        put_named(turn % 2 ? LLAMA : BERT);
        const char *kind = turn / 2 ? "--data scores.jsonl --precision bf16" : "--data named.jsonl";
        put_records("scores.jsonl", "1.5", "-1", "0.25");
#define EXACTLY CLASSIFY EXACT "--steps 2 --threads 1 --save-every never "
        stagecoach_json(EXACTLY "%s --pp 1 --dp 1 --out reference", kind);
        for (int index = 0; index < STC_COUNT(layouts); index++) {
            stagecoach_json(EXACTLY "%s %s --out run", kind, layouts[index]);
            cr_expect(same_weights("run", "reference"), "%d %s", turn, layouts[index]);
        }
    }
}

Test(classify, a_run_resumes_to_the_same_bytes_and_its_steps_export) {
    put_named(BERT);
    stagecoach_json("train " RAGGED "--steps 1 --out base");
    for (int rank = 0; rank <= 2; rank += 2) {
        stagecoach_json("train --model base/model --data named.jsonl --batch-size 4 --steps 4 "
                        "--save-every 2 --lr 1e-2 %s --overwrite --out whole",
                        rank ? "--lora-rank 2" : "");
        must_run("rm", "-rf run exported");
        copy_as_killed("whole", "run", 2);
        stagecoach_json("train --resume --out run --pp 2");
        expect_same_folder("run/model", "whole/model");

        stagecoach_json("export whole/checkpoints/step-4 --out exported %s", rank ? "--merge" : "");
        expect_labels("exported", NAMED);
        double loss =
            NUMBER_AT(stagecoach_json("eval --model whole/model --data named.jsonl"), "loss");
        cr_expect_float_eq(
            NUMBER_AT(stagecoach_json("eval --model exported --data named.jsonl"), "loss"), loss,
            1e-5);
    }
}
