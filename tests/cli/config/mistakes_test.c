// A mistake in a config names its file, its line and its key.
#include "cli/runs.h"

COMMAND_SUITE(config_mistakes);

typedef struct mistake {
    const char *text; // from line 3 on
    const char *cause;
} mistake;

static void must_refuse_each(const mistake *mistakes, int count) {
    for (int index = 0; index < count; index++) {
        put_text("a.yaml", "# a run\nbatch_size: 4\n%s\n", mistakes[index].text);
        const char *data = strstr(mistakes[index].text, "data:") ? "" : "--data text.txt";
        must_fail(stagecoach("train --config a.yaml %s --out run", data), 2, mistakes[index].cause);
        cr_expect(!exists("run"));
    }
}

Test(config_mistakes, a_bad_key_or_value) {
    static const mistake mistakes[] = {
        {"stpes: 3", "a.yaml:3: stpes is no option; did you mean steps?"},
        {"xyzzy: 3", "a.yaml:3: xyzzy is no option; see"},
        {"top_k: 3", "a.yaml:3: top_k does not apply to 'train'"},
        {"\nbatch-size: 3", "a.yaml:4: batch-size is set on line 2 already"},
        {"shuffle: no\nno_shuffle: no", "a.yaml:4: no_shuffle is set on line 3 already"},
        {"config: b.yaml", "a.yaml:3: config is for the command line alone"},
        {"lr: 0,001", "a.yaml:3: lr needs a number such as 0.5 or 1e-3, not '0,001'"},
        {"min_lr: -1", "a.yaml:3: min_lr must be at least 0"},
        {"pack: maybe", "a.yaml:3: pack needs true or false, not 'maybe'"},
        {"device: cuda:0,0", "a.yaml:3: device cuda:0,0 lists GPU 0 twice"},
        {"steps: [1, 2]", "a.yaml:3: steps takes one value"},
        {"model:\n  name: tiny", "a.yaml:3: model takes no mapping"},
        {"labels: ['a,b', c]", "a.yaml:3: labels cannot have ','"},
        {"columns: {text: a, text: b}", "a.yaml:3: columns has a name twice"},
        {"data: [a, [b]]", "a.yaml:3: data has lists or mappings within each other"},
        {"data:\n- a\n-", "a.yaml:3: data has an empty item"},
        {"model: \"a\\0b\"", "a.yaml:3: model has the character U+0000"},
        {"steps: &n 3\nkeep: *n", "a.yaml:4: keep has an alias"},
        {"<<: {steps: 3}", "a.yaml:3: << is no option"},
        {"model: !include m.yaml", "a.yaml:3: model has a tag"},
        {"out: ''", "a.yaml:3: out needs a value"}, // though the command line has its own
        {"gpus: many", "a.yaml:3: gpus needs a whole number"},
        {"\"\\e[2J\": 1", "a.yaml:3: ?[2J is no option"},
    };
    must_refuse_each(mistakes, STC_COUNT(mistakes));
}

Test(config_mistakes, bad_syntax) {
    static const mistake mistakes[] = {
        {"lr:1e-4\nsteps: 3", "a.yaml:3: lr: could not find expected ':'"},
        {"steps=3\nlr: 1", "a.yaml:3: steps: could not find expected ':'"},
        {"  steps: 3", "a.yaml:3: steps: mapping values are not allowed"},
        {"data:\n\t- a.txt", "a.yaml:4: data: found character that cannot start any token"},
        {"\tsteps: 3", "indent with spaces"},
        {"freeze: *.wte.*", "quote a value that starts with *"},
        {"model: 'tiny\nlr: 1\nsteps: 3", "a.yaml:3: model: found unexpected end of stream"},
        {"data: [a, b\nlr: 1", "a.yaml:3: data: did not find expected ','"},
        {"model: \"C:\\models\"", "a.yaml:3: model: found unknown escape"},
        {"\nmodel: caf\xe9s/x", "a.yaml:4: model: invalid trailing UTF-8"},
        {"---\nsteps: 3", "a.yaml:4: steps: a second document begins"},
        {"data: [[[[[[[[[[[[[[[[[[[[", "a.yaml:3: data: lists and mappings lie more than 16 deep"},
    };
    must_refuse_each(mistakes, STC_COUNT(mistakes));
    put_text("a.yaml", "[train]\n");
    must_fail(stagecoach("train --config a.yaml"), 2, "a.yaml:1: this is no mapping of options");
}

Test(config_mistakes, one_that_is_found_later) {
    static const mistake mistakes[] = {
        {"steps: 2\nepochs: 1", "give one (a.yaml:3: steps; a.yaml:4: epochs)"},
        {"data: [text.txt, gone.txt]", "gone.txt: No such file or directory (a.yaml:3: data)"},
        {"data: bad.jsonl", "(a.yaml:3: data)"},
        {"model: smal", "did you mean small? (a.yaml:3: model)"},
        {"schedule: gpip", "did you mean gpipe? (a.yaml:3: schedule)"},
        {"lr: 0.1\nmin-lr: 0.2", "(a.yaml:3: lr; a.yaml:4: min-lr)"},
        {"eval_every: epoch", "(a.yaml:3: eval_every)"},
        {"pp: 99", "a.yaml:3: pp"},
        {"freeze: nothing", "(a.yaml:3: freeze)"},
        {"trace: a.yaml", "would replace what --config reads"},
        {"base_model: owner/name", "name the model itself with --model (a.yaml:3: base_model)"},
    };
    put_text("bad.jsonl", "{\"text\": \"a\"}\n{\"text\n");
    must_refuse_each(mistakes, STC_COUNT(mistakes));

    put_text("a.yaml", "data: text.txt\n");
    cr_expect_null(strstr(stagecoach("train --config a.yaml --data gone.txt").err, "a.yaml"));
}

Test(config_mistakes, all_are_told_at_once_and_by_one_rank) {
    put_text("a.yaml", "stpes: 3\nlr: fast\npack: 2\n");
    outcome ended = stagecoach_wait(
        program_start(STC_COMMAND, "launch -n 2 -- stagecoach train --config a.yaml", NULL));
    cr_expect_eq(ended.status, 2);
    static const char *const places[] = {"a.yaml:1: stpes", "a.yaml:2: lr", "a.yaml:3: pack"};
    for (int index = 0; index < STC_COUNT(places); index++)
        cr_expect_eq(occurrences(ended.err, places[index]), 1, "%s", ended.err);
}

Test(config_mistakes, what_is_no_config_is_refused_by_name) {
    must_fail(stagecoach("train --config gone.yaml"), 2, "--config: cannot read gone.yaml");
    must_fail(stagecoach("train --config ."), 2, "--config . is not a file");
    must_fail(stagecoach("train --config a.yaml --config b.yaml"), 2, "--config is given twice");
    put_text("a.yaml", "%*s", (1 << 20) + 1, "");
    must_fail(stagecoach("train --config a.yaml"), 2, "a.yaml is larger than 1 MiB");
    put_text("a.yaml", "model: a%*sb", 4096, "");
    must_fail(stagecoach("train --config a.yaml"), 2, "a.yaml:1: model has a value of more than");
    FILE *file = fopen("a.yaml", "we");
    cr_assert(file);
    for (int line = 0; line < 513; line++)
        fputs("a:\n", file);
    cr_assert_eq(fclose(file), 0);
    must_fail(stagecoach("train --config a.yaml"), 2,
              "a.yaml:513: a: there are more than 512 keys");
}
