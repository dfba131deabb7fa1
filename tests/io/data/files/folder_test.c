// Which of a folder's files are taken.
#include "io/data/reading.h"

#include "io/data/files/listing.h"

#include <stdio.h>
#include <unistd.h>

DATA_SUITE(folder);

// Makes a folder of its own with these files, which have spaces between them, and enters it. A +
// in a name stands for a space.
static void enter_set(const char *names) {
    static int count;
    char folder[32];
    snprintf(folder, sizeof folder, "%sset%d", count ? "../" : "", count);
    count++;
    must_succeed(stc_folder_create(folder));
    cr_assert_eq(chdir(folder), 0);
    char *rest = scratch_keep(strdup(names));
    for (char *name; (name = strtok_r(rest, " ", &rest));) {
        for (char *plus; (plus = strchr(name, '+'));)
            *plus = ' ';
        put_text(name, strstr(name, ".json") ? "{\"text\": \"ab\"}" : "abab");
    }
}

static const char *without_dots(const char *const *list) {
    char *text = (char *)joined(list);
    for (char *dots; (dots = strstr(text, "./"));)
        memmove(dots, dots + 2, strlen(dots + 2) + 1);
    return text;
}

static const char *left_out_of(const char *paths, stc_dataset_options options) {
    options.tokenizer = byte_tokenizer();
    return without_dots(stc_dataset_describe(must_open(paths, options)).left_out);
}

typedef struct example {
    const char *files, *left_out;
} example;

static void expect_examples(const example *examples, int count, bool held_out) {
    for (const example *each = examples; each < examples + count; each++) {
        enter_set(each->files);
        cr_expect_str_eq(left_out_of(".", (stc_dataset_options){.held_out = held_out}),
                         each->left_out, "of %s", each->files);
    }
}

Test(folder, notes_and_scripts_are_left_out_unless_they_are_the_data) {
    static const example examples[] = {
        {"a.jsonl LICENSE README.md card.md dataset_info.json load.py __MACOSX/a.jsonl",
         "LICENSE README.md __MACOSX card.md dataset_info.json load.py"},
        {"train.bin meta.pkl prepare.py readme.md", "meta.pkl prepare.py readme.md"},
        {"a.txt a.txt~ b.md get.sh slurm-12.out", "a.txt~ get.sh slurm-12.out"},
        {"a.py b.py c.py d.txt README.md", "README.md"},
        {"a.jsonl a.md b.md c.md d.md", ""},
        {"one/README.md two/README.md", ""},
        {"a.jsonl citation.jsonl possums.txt SHA256SUMS", "SHA256SUMS"},
        {"a.jsonl a.py b.py c.py d.sh e.log", "a.py b.py c.py d.sh e.log"},
        {"a.log b.log get.sh", "get.sh"},
    };
    expect_examples(examples, STC_COUNT(examples), false);
}

Test(folder, a_source_tree_is_taken_whole) {
    static const example examples[] = {
        {"train.py eval.py model.py utils.py", ""},
        {"a.c a.h b.c generate.py Makefile", ""},
        {"a.js a.test.js package.json", "package.json"},
        {"src/train/a.c src/eval/a.c src/main.c", ""},
        {"a.py b.py c.py d.py e.py f.py g.py h.py i.py j.py k.py tests/case.jsonl", ""},
        {"train/a.py test/a.py setup.py", "test/a.py"},
    };
    expect_examples(examples, STC_COUNT(examples), false);
}

Test(folder, a_title_names_no_split) {
    static const example examples[] = {
        {"Emma.txt The+Great+Train+Robbery.txt The+Test.txt", ""},
        {"diary.txt how-to-test-code.md", ""},
        {"diary.txt test+set.txt", "test set.txt"},
        {"my+train.txt my+test.txt", "my test.txt"},
    };
    expect_examples(examples, STC_COUNT(examples), false);
}

Test(folder, training_takes_no_held_out_split) {
    static const example examples[] = {
        {"train.jsonl validation.jsonl test.jsonl", "test.jsonl validation.jsonl"},
        {"data/train-00000-of-00002.jsonl data/dev1.jsonl", "data/dev1.jsonl"},
        {"train/a.txt eval/a.txt train/Test.txt", "eval/a.txt train/Test.txt"},
        {"train_test_split/my_training.txt train_test_split/my.val.txt",
         "train_test_split/my.val.txt"},
        {"all.jsonl train.jsonl test.jsonl", "all.jsonl test.jsonl"},
        {"chats.jsonl test.jsonl", "test.jsonl"},
        {"train.jsonl more.jsonl", ""},
        {"contest.txt latest.txt", ""},
        {"a.txt b.txt c.txt d.txt training_day.txt test.txt", "test.txt"},
        {"a.txt b.txt c.txt wiki.valid.txt", "wiki.valid.txt"},
        {"train.jsonl holdout.jsonl", "holdout.jsonl"},
        {"train.jsonl test.jsonl raw/a.jsonl raw/b.jsonl raw/c.jsonl",
         "raw/a.jsonl raw/b.jsonl raw/c.jsonl test.jsonl"},
        {"test-1.jsonl test-2.jsonl", ""},
    };
    expect_examples(examples, STC_COUNT(examples), false);
    enter_set("dev.jsonl test.jsonl");
    must_refuse(try_to_open(".", (stc_dataset_options){0}), "but none for training");
}

Test(folder, scoring_takes_the_validation_split_or_else_the_test_split) {
    static const example examples[] = {
        {"train.jsonl valid.jsonl test.jsonl", "test.jsonl train.jsonl"},
        {"chats.jsonl test.jsonl README", "README chats.jsonl"},
        {"a.jsonl b.jsonl", ""},
    };
    expect_examples(examples, STC_COUNT(examples), true);
}

Test(folder, what_is_named_is_taken_whatever_its_name) {
    enter_set("set/train.jsonl set/test/a.jsonl set/README.md");
    cr_expect_str_eq(left_out_of("set set/README.md", (stc_dataset_options){0}),
                     "set/test/a.jsonl");
    cr_expect_str_eq(left_out_of("set set/test", (stc_dataset_options){0}), "set/README.md");
}

Test(folder, files_that_are_held_out_are_left_out_however_they_are_spelled) {
    enter_set("set/a.jsonl set/b.jsonl");
    cr_assert_eq(symlink("set/b.jsonl", "link.jsonl"), 0);
    stc_dataset_options options = {.tokenizer = byte_tokenizer(),
                                   .held_out_paths = (const char *[]){"link.jsonl"},
                                   .held_out_path_count = 1};
    cr_expect_str_eq(left_out_of("set", options), "set/b.jsonl");
    cr_expect_str_eq(left_out_of("set/a.jsonl set/b.jsonl", options), "set/b.jsonl");
    cr_expect_not(stc_dataset_describe(must_open("set", options)).is_also_held_out);
    cr_expect(stc_dataset_describe(must_open("set/b.jsonl", options)).is_also_held_out);
}

static void put_saved_set(const char *folder, const char *shards) {
    stc_path path;
    must_succeed(stc_path_join(folder, "dataset_info.json", &path));
    put_text(path.text, "{}");
    must_succeed(stc_path_join(folder, "state.json", &path));
    put_text(path.text, "{\"_data_files\": [%s]}", shards);
}

Test(folder, a_saved_data_set_is_the_shards_that_its_state_lists) {
    enter_set("dataset_dict.json train/0.jsonl train/1.jsonl train/stale.jsonl train/tmpx1 "
              "test/0.jsonl");
    put_saved_set("train", "{\"filename\": \"0.jsonl\"}, {\"filename\": \"1.jsonl\"}");
    put_saved_set("test", "{\"filename\": \"0.jsonl\"}");
    cr_expect_str_eq(left_out_of(".", (stc_dataset_options){0}),
                     "dataset_dict.json test/0.jsonl test/dataset_info.json test/state.json "
                     "train/dataset_info.json train/stale.jsonl train/state.json train/tmpx1");
    cr_assert_eq(unlink("train/1.jsonl"), 0);
    must_refuse(try_to_open("train/", (stc_dataset_options){.tokenizer = byte_tokenizer()}),
                "train/1.jsonl is missing, though state.json lists it");
}

Test(folder, what_spark_and_the_cache_of_datasets_leave_is_no_data) {
    enter_set("a.jsonl _SUCCESS _common_metadata cache-0123456789abcdef_00000_of_00002.arrow");
    cr_expect_str_eq(left_out_of(".", (stc_dataset_options){0}),
                     "_SUCCESS _common_metadata cache-0123456789abcdef_00000_of_00002.arrow");
}

// ---- Parquet and Arrow, which are only listed ----

#define SHARD "-00000-of-00002"

static stc_status try_to_list(const char *files, bool held_out, const char **out_left_out) {
    enter_set(files);
    stc_heap heap = {0};
    stc_listing listing;
    stc_status status = stc_list_files(&heap, (const char *[]){"."}, 1,
                                       &(stc_dataset_options){.held_out = held_out}, &listing);
    if (!status) {
        cr_assert(STC_PUSH(&heap, &listing.left_out, NULL));
        *out_left_out = without_dots(listing.left_out.items);
    }
    stc_heap_clear(&heap);
    return status;
}

static void expect_listings(const example *examples, int count) {
    for (const example *each = examples; each < examples + count; each++) {
        const char *left_out = "";
        must_succeed(try_to_list(each->files, false, &left_out));
        cr_expect_str_eq(left_out, each->left_out, "of %s", each->files);
    }
}

Test(folder, a_split_that_is_there_in_several_formats_is_taken_once) {
    static const example examples[] = {
        {"a.parquet a.jsonl.gz a.csv a.arrow b.jsonl", "a.arrow a.csv a.jsonl.gz"},
        {"data/train" SHARD ".parquet train.jsonl", "train.jsonl"},
        {"json/train.json parquet/train/0000.parquet", "json/train.json"},
        {"train.parquet train/data" SHARD ".arrow", "train/data" SHARD ".arrow"},
        {"train/data" SHARD ".arrow train.csv", "train.csv"},
        {"train_code.jsonl train_math.parquet", ""},
        {"train/a.parquet train/b.jsonl", ""},
        {"2023/part.parquet 2024/part.jsonl", ""},
    };
    expect_listings(examples, STC_COUNT(examples));
}

Test(folder, media_beside_parquet_are_left_out_however_many) {
    static const example examples[] = {
        {"a.parquet card.md x.gif y.png z.wav", "card.md x.gif y.png z.wav"},
        {"a.jsonl x.webp", "x.webp"},
        {"metadata.csv x.png y.png", ""},
    };
    expect_listings(examples, STC_COUNT(examples));
}

Test(folder, of_splits_with_other_names_only_the_plain_one_is_taken) {
    static const example examples[] = {
        {"benchmark/data" SHARD ".arrow train/data" SHARD ".arrow",
         "benchmark/data" SHARD ".arrow"},
        {"train" SHARD ".parquet train_gen" SHARD "-0a1b.parquet",
         "train_gen" SHARD "-0a1b.parquet"},
        {"sft/data" SHARD ".arrow test/data" SHARD ".arrow", "test/data" SHARD ".arrow"},
        {"train_sft" SHARD "-0a1b.parquet train_sft-00001-of-00002-2c3d.parquet", ""},
        {"2023/000.parquet 2024/000.parquet train_a.parquet train_b.parquet", ""},
        {"a/train" SHARD ".jsonl b/train" SHARD ".jsonl", ""},
    };
    expect_listings(examples, STC_COUNT(examples));
}

Test(folder, several_configs_or_splits_that_could_be_meant_are_refused) {
    const char *unused = NULL;
    must_refuse(
        try_to_list("main/train" SHARD ".parquet socratic/train" SHARD ".parquet", false, &unused),
        "several: ./main/train-* ./socratic/train-*");
    must_refuse(try_to_list("de/train.parquet en/train/0000.parquet", false, &unused),
                "several: ./de/train.parquet ./en/train");
    must_refuse(
        try_to_list("train_gen" SHARD ".parquet train_sft" SHARD ".parquet", false, &unused),
        "several: ./train_gen-* ./train_sft-*");
    must_refuse(try_to_list("rl/data" SHARD ".arrow sft/data" SHARD ".arrow", false, &unused),
                "several: ./rl ./sft");
    must_refuse(
        try_to_list("benchmark/data" SHARD ".arrow train/data" SHARD ".arrow", true, &unused),
        "several: ./benchmark ./train");
}
