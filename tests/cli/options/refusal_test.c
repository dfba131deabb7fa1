// Bad usage or input: status 2 and one message that names the cause, before anything is written.
#include "cli/command.h"

COMMAND_SUITE(refusal);

typedef struct mistake {
    const char *words;
    const char *cause;
} mistake;

static void must_refuse_each(const char *start, const mistake *mistakes, int count) {
    for (int index = 0; index < count; index++) {
        must_fail(stagecoach("%s%s", start, mistakes[index].words), 2, mistakes[index].cause);
        cr_assert_not(exists("runs"), "%s left a folder", mistakes[index].words);
    }
}

Test(refusal, a_word_that_we_do_not_know_gets_the_nearest_one) {
    static const mistake mistakes[] = {
        {"trian", "did you mean 'train'?"},
        {"evaluate", "did you mean 'eval'?"},
        {"xyzzy", "no subcommand 'xyzzy'; see"},
        {"--json", "must follow a subcommand"},
        {TRAIN "--stpes 3", "did you mean --steps?"},
        {TRAIN "--batch_size=3", "did you mean --batch-size?"},
        {TRAIN "--xyzzy", "no option --xyzzy; see"},
        {TRAIN "-pp 2", "two dashes"},
        {TRAIN "--schedule gpip", "did you mean gpipe?"},
        {TRAIN "--model smal", "did you mean small?"},
        {"train text.txt", "'text.txt' follows no option"},
        {"eval --lr 1", "--lr does not apply to 'eval'"},
    };
    must_refuse_each("", mistakes, STC_COUNT(mistakes));
}

Test(refusal, a_bad_value_is_named_with_its_option) {
    static const mistake mistakes[] = {
        {"--steps", "--steps needs a value"},
        {"--steps --json", "--steps needs a value"},
        {"--out=", "--out needs a value"},
        {"--overwrite=no", "--overwrite takes no value"},
        {"--steps 3x", "--steps needs a whole number, not '3x'"},
        {"--seed 99999999999999999999", "--seed needs a whole number"},
        {"--batch-size 0", "--batch-size must be at least 1"},
        {"--pp -1", "--pp must be at least 1"},
        {"--lr nan", "--lr needs a number"},
        {"--lr 1e39", "--lr needs a number that is finite as a 32-bit float"},
        {"--lr 0,001", "--lr needs a number"},
        {"--lr -1", "--lr must be at least 0, not -1"},
        {"--dropout 1", "--dropout must be at least 0 and below 1"},
        {"--epochs 0", "--epochs must be above 0"},
        {"--epochs 1e30", "--epochs 1e+30 makes"},
        {"--betas 0.9", "--betas needs two numbers"},
        {"--betas 0.9,1", "--betas must be"},
        {"--recompute yes", "never, selective, except-last or always, not 'yes'"},
        {"--memory-limit 6GiBs", "--memory-limit needs a size"},
        {"--eval-every 0", "--eval-every needs a count"},
        {"--save-every 5x", "--save-every needs a count"},
        {"--keep 0", "--keep must be at least 1"},
        {"--time-limit 1:30", "--time-limit needs a time such as"},
        {"--time-limit 0", "--time-limit needs a time such as"},
        {"--trace-steps 4:2", "--trace-steps needs"},
        {"--offload optimizer,weights", "activations, optimizer or parameters, not 'weights'"},
        {"--balance 3,,3", "--balance needs"},
        {"--balance 6,0", "--balance needs"},
        {"--device gpu", "--device needs cpu, cuda, or some GPUs as cuda:0,1, not 'gpu'"},
        {"--device cuda:0,", "--device needs"},
        {"--device cuda:-1", "--device needs"},
        {"--device cuda:1,1", "lists GPU 1 twice"},
        {"--device cuda:99999999999999999999", "numbered from 0 to at most 63"},
    };
    must_refuse_each(TRAIN, mistakes, STC_COUNT(mistakes));
}

Test(refusal, options_that_do_not_fit_the_model_or_each_other_give_the_way_out) {
    static const mistake mistakes[] = {
        {"--pp 7", "--pp 7 needs at least 7 layers, but this model has 6; use --pp 6 or less"},
        {"--balance 3,2", "--balance adds up to 5 layers, but this model has 6"},
        {"--balance 3,3 --pp 3", "--balance lists 2 stages, but --pp is 3"},
        {"--dp 4 --shard hybrid", "add --shard-size"},
        {"--dp 4 --shard-size 2", "add --shard hybrid"},
        {"--dp 4 --shard hybrid --shard-size 3", "--shard-size 3 does not divide --dp 4"},
        {"--seq-len 17", "use --seq-len 16 or less"},
        {"--steps 1 --epochs 1", "give one"},
        {"--eval-every 2", "add --val-data"},
        {"--trace-steps 1:2", "add --trace"},
        {"--trace t.json --trace-steps 8:9", "the run has only 7 steps"},
        {"--min-lr 0.5", "--min-lr 0.5 is above --lr 0.0006"},
        {"--memory-limit 1KiB", "--memory-limit"},
        {"--freeze *.mlq.*", "*.mlq.*"},
        {"--freeze *", "every parameter would be frozen"},
    };
    must_refuse_each(TRAIN, mistakes, STC_COUNT(mistakes));
}

Test(refusal, a_bad_file_is_named_with_its_option) {
    put_bytes("empty.txt", "", 0);
    put_text("a.jsonl", "{}\n");
    put_text("broken.json", "{\n\"model_type\": gpt2}");
    put_bytes("wide.bin", (uint16_t[]){1, 300, 2}, 6);
    put_text("mamba.json", "{\"model_type\": \"mamba\"}");
    put_text("heads.json", "{\"model_type\": \"gpt2\", \"n_head\": 7}");
    put_text("huge.json", "{\"model_type\": \"gpt2\", \"n_embd\": 393216, \"n_layer\": 1}");
    static const mistake mistakes[] = {
        {"train", "--data is missing"},
        {"eval", "--data is missing"},
        {"train --data nowhere.txt", "--data: cannot read nowhere.txt"},
        {"train --data a.jsonl", "--data: a.jsonl, line 1: the record has no keys"},
        {TRAIN "--val-data a.jsonl", "--val-data: a.jsonl, line 1: "},
        {"train --data wide.bin", "--data: wide.bin, offset 2: token 300 is outside"},
        {TRAIN "--tokenizer nowhere.json", "--tokenizer nowhere.json: there is no such file"},
        {TRAIN "--tokenizer broken.json", "--tokenizer: broken.json"},
        {TRAIN "--model llama", "a hub name such as gpt2"},
        {TRAIN "--model mamba.json", "gpt2"},
        {TRAIN "--val-data empty.txt", "--val-data: empty.txt is empty"},
        {TRAIN "--model nowhere.json", "--model nowhere.json: there is no such file"},
        {TRAIN "--model broken.json", "broken.json is not valid JSON: line 2"},
        {TRAIN "--model heads.json", "7 heads do not divide"},
        {TRAIN "--model huge.json", "memory"},
        {TRAIN "--out text.txt/run", "text.txt is not a folder"},
        {TRAIN "--trace text.txt/t.json", "text.txt is not a folder"},
        {TRAIN "--trace .", "--trace . is not a file"},
    };
    must_refuse_each("", mistakes, STC_COUNT(mistakes));
}
