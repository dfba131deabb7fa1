// The answers to other tools' options, and that the manual, the code and our options agree.
#include "cli/options/other_tools.h"
#include "cli/runs.h"

COMMAND_SUITE(other_tools);

static const other_option *const tables[] = {other_tools_options, other_tools_meanings,
                                             other_tools_values};

static char *without(const char *characters, const char *text) {
    char *rest = scratch_keep(calloc(strlen(text) + 1, 1));
    for (char *end = rest; *text; text++)
        if (!strchr(characters, *text))
            *end++ = *text;
    return rest;
}

Test(other_tools, the_manual_has_each_row_and_no_other) {
    const char *part = strstr(contents_of(STC_CONFIG_PAGE, NULL), "## From TRL and Axolotl");
    cr_assert(part);
    int rows = 0;
    for (int index = 0; index < STC_COUNT(tables); index++) {
        for (const other_option *each = tables[index]; each->names; each++, rows++) {
            char row[1024];
            snprintf(row, sizeof row, "\n| %s | %s |\n", each->names, each->answer);
            cr_expect(strstr(without("`,", part), without(",", row)), "%s", row);
        }
    }
    cr_expect_eq(occurrences(part, "\n| `"), rows);
}

Test(other_tools, each_option_in_an_answer_is_one_of_trains) {
    const char *help = stagecoach("train --help").out;
    for (int index = 0; index < STC_COUNT(tables); index++) {
        for (const other_option *each = tables[index]; each->names; each++) {
            for (const char *at = each->answer; (at = strstr(at, "--")); at += 2) {
                char line[64];
                snprintf(line, sizeof line, "\n  %.*s ", (int)strcspn(at, " ,"), at);
                cr_expect(strstr(help, line), "%s", line);
            }
        }
    }
}

// So none has become an option of ours, and no row hides a later one.
Test(other_tools, each_name_gets_the_answer_of_its_row) {
    for (const other_option *each = other_tools_options; each->names; each++) {
        FILE *file = fopen("a.yaml", "we");
        cr_assert(file);
        int count = 0;
        char *rest = without("", each->names);
        for (char *name; (name = strsep(&rest, " ")); count++) {
            for (char *star; (star = strchr(name, '*'));)
                *star = 'x';
            cr_expect_eq(other_tools_answer(name), each->answer, "%s", name);
            fprintf(file, "%s: 1\n", name);
        }
        cr_assert_eq(fclose(file), 0);
        const char *told = stagecoach("train --config a.yaml").err;
        cr_expect_eq(occurrences(told, " is another tool's; "), count, "%s", told);
    }
}

Test(other_tools, a_command_line_gets_all_its_answers_at_once) {
    must_fail(stagecoach(TRAIN "--learning-rate=1e-4"), 2,
              "--learning-rate is another tool's; use --lr");
    must_fail(stagecoach(TRAIN "--optimizer paged_adamw_8bit"), 2, "use adamw");
    must_fail(stagecoach("train --base_model gpt2"), 2, "For Axolotl's, use --model");
    outcome ended = stagecoach("train --model_name_or_path gpt2 --packing True --weight_decay 0.1 "
                               "--seed 1 --lora_r 8");
    cr_expect_eq(ended.status, 2);
    cr_expect_str_eq(
        ended.err,
        "stagecoach: error: --model_name_or_path is another tool's; use --model\n"
        "stagecoach: error: --packing is another tool's; use --pack\n"
        "stagecoach: error: there is no option --weight_decay; did you mean --weight-decay?\n"
        "stagecoach: error: --lora_r is another tool's; use --lora-rank, which turns LoRA on\n");
}

Test(other_tools, so_does_a_file_also_for_keys_that_mean_something_else_here) {
    put_text("a.yaml", "base_model: owner/name\ndatasets:\n  - path: a.jsonl\n    type: alpaca\n"
                       "sequence_len: 512\nlora_alpha: 16\nmicro_batch_size: 2\nwandb_name:\n"
                       "optimizer: adamw_torch\nchat_template: tokenizer_default\n"
                       "load_in_8bit: false\nwandb_project: x\n");
    outcome ended = stagecoach("train --config a.yaml");
    static const char *const answers[] = {
        "a.yaml:1: base_model means something else here; use model,",
        "a.yaml:2: datasets is another tool's; use data,",
        "a.yaml:5: sequence_len is another tool's; use seq_len\n",
        "a.yaml:7: micro_batch_size means something else here; use batch_size,",
        "a.yaml:8: wandb_name is another tool's, and is empty; remove it\n",
        "a.yaml:9: optimizer has another tool's value, 'adamw_torch'; use adamw",
        "a.yaml:10: chat_template has another tool's value, 'tokenizer_default'; leave it out",
        "a.yaml:11: load_in_8bit is another tool's; remove it, or to turn that on use quantize",
        "a.yaml:12: wandb_project is another tool's; nothing is uploaded"};
    cr_expect(ended.status == 2 && occurrences(ended.err, "\n") == STC_COUNT(answers));
    for (int index = 0; index < STC_COUNT(answers); index++)
        cr_expect(strstr(ended.err, answers[index]), "%s", ended.err);
}
