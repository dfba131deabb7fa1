// How a format reads a record, and what it makes of it.
#include "io/data/formats/toy_formats.h"

#include <stdio.h>

DATA_SUITE(encoding);

static void expect_refusal(const char *path, const char *records, stc_dataset_options options,
                           const char *cause) {
    put_json(path, records);
    must_refuse(try_to_open(path, options), cause);
}

Test(encoding, json_and_tables_give_the_same_rows) {
    const char *expected = "ids 97 98, 99 0; stars 2.5, -1; lengths 2, 1";
    const char *const files[][2] = {
        {"a.jsonl", "{'Review': 'ab', 'stars': 2.5}\n{'stars': -1, 'Review': 'c'}\n"},
        {"a.json", "[{'Review': 'ab', 'stars': 25e-1}, {'stars': -1, 'Review': 'c'}]"},
        {"a.csv", "Our reviews\nREVIEW;Stars\nab; 2.50\nc;-1\n"},
        {"a.txt", "stars\treview\n+2.5\tab\n-1.\tc\n"},
    };
    for (int index = 0; index < STC_COUNT(files); index++)
        cr_expect_str_eq(spelled_rows(files[index][0], files[index][1], formatted(&review_format)),
                         expected);
}

Test(encoding, the_context_decides_a_dtype) {
    stc_dataset_options options = formatted(&review_format);
    options.format_context = "whole stars";
    put_json("a.jsonl", "{'Review': 'a', 'stars': 3}");
    stc_batch_tensor stars = batch_of(must_open("a.jsonl", options), 0, 1).tensors[1];
    cr_expect_eq(stars.type.dtype, STC_I32);
    cr_expect_eq(*(const int32_t *)stars.data, 3);
    expect_refusal("a.jsonl", "\n{'Review': 'a', 'stars': 2.5}", options,
                   "a.jsonl, line 2: 'stars' cannot be 2.5");
}

Test(encoding, each_tensor_of_lengths_has_its_own_width) {
    const char *expected = "ids 1 2 3, 4 7 7; targets 5 _, _ 6; halves 0.5 0.5 0.5, 0.5 -1 -1; "
                           "lengths 3, 1; target lengths 1, 2";
    stc_dataset_options options = formatted(&translation_format);
    options.row_length = 100;
    cr_expect_str_eq(spelled_rows("a.jsonl",
                                  "{'source_ids': [1, 2, 3], 'target': [5]}\n"
                                  "{'source_ids': [4], 'target': [-100, 6]}",
                                  options),
                     expected);
    cr_expect_str_eq(
        spelled_rows("a.csv", "source_ids,target\n'[1, 2, 3]',[5]\n[4],'[-100,6]'\n", options),
        expected);
}

Test(encoding, an_empty_sequence_is_one_number_of_padding) {
    cr_expect_str_eq(
        spelled_rows("a.jsonl", "{'source': '', 'target': 'a'}", formatted(&translation_format)),
        "ids 7; targets 97; halves -1; lengths 1; target lengths 1");
}

Test(encoding, a_text_gets_one_frame) {
    stc_dataset_options options = {
        .batch_rows = 2, .tokenizer = wordpiece_tokenizer(), .format = &review_format};
    cr_expect_str_eq(
        spelled_rows("a.jsonl",
                     "{'Review': 'a', 'stars': 1}\n{'Review': '[CLS] b [SEP]', 'stars': 1}",
                     options),
        "ids 2 5 3, 2 6 3; stars 1, 1; lengths 3, 3");
}

// ---- Replies ----

static void expect_documents(const char *path, const char *pair, const char *plain_records) {
    put_json("plain.jsonl", plain_records);
    stc_dataset_options options = chatting();
    options.batch_rows = 2;
    stc_batch plain = batch_of(must_open("plain.jsonl", options), 0, 2);
    put_json(path, pair);
    stc_batch row;
    must_succeed(
        stc_dataset_stored_batch(must_open(path, formatted(&preference_format)), 0, 1, &row));
    const int32_t *lengths = plain.tensors[2].data, *positions = row.tensors[4].data;
    cr_assert_eq(*(const int32_t *)row.tensors[3].data, lengths[0] + lengths[1]);
    for (int64_t document = 0, start = 0; document < 2; start += lengths[document++]) {
        for (int index = 0; index < 2; index++)
            cr_expect_arr_eq((const int32_t *)row.tensors[index].data + start,
                             (const int32_t *)plain.tensors[index].data +
                                 document * plain.tensors[0].type.shape[1],
                             (size_t)lengths[document] * sizeof(int32_t), "%s", pair);
        for (int32_t at = 0; at < lengths[document]; at++)
            cr_expect_eq(positions[start + at], at);
    }
}

#define ASKED "{'role': 'user', 'content': 'Why?'}"
#define SO "{'role': 'assistant', 'content': 'So.'}"
#define NO "{'role': 'assistant', 'content': [{'type': 'text', 'text': 'No idea.'}]}"

Test(encoding, replies_are_laid_out_as_a_language_models_are) {
    expect_documents("a.jsonl", "{'question': 'at', 'good': 'he', 'bad': 'nope'}",
                     "{'prompt': 'at', 'completion': 'he'} {'prompt': 'at', 'completion': 'nope'}");
    expect_documents("a.jsonl", "{'good': 'the', 'bad': 'a'}", "{'text': 'the'} {'text': 'a'}");
    expect_documents("a.jsonl",
                     "{'system': 'Hi', 'question': [" ASKED ", " SO ", " ASKED "], 'good': [" SO
                     "], 'bad': [" NO "]}",
                     "{'system': 'Hi', 'prompt': [" ASKED ", " SO ", " ASKED "], 'completion': [" SO
                     "]} {'system': 'Hi', 'prompt': [" ASKED ", " SO ", " ASKED
                     "], 'completion': [" NO "]}");
    const char *chats = "{'messages': [" ASKED ", " SO "]} {'messages': [" ASKED ", " NO "]}";
    expect_documents("a.jsonl", "{'good': [" ASKED ", " SO "], 'bad': [" ASKED ", " NO "]}", chats);
    expect_documents("a.tsv", "question\tgood\tbad\n[" ASKED "]\t[" SO "]\t[" NO "]\n", chats);
    expect_documents("a.tsv",
                     "question\tgood\tbad\n [" ASKED "] \t[ " SO " ]\t"
                     "[{'from': 'gpt', 'value': 'No idea.'}]\n",
                     chats);
}

Test(encoding, keys_that_would_change_a_reply_are_refused) {
    stc_dataset_options options = formatted(&preference_format);
    expect_refusal("a.jsonl", "{'question': 'a', 'good': [" SO "], 'bad': [" SO "]}", options,
                   "one of \"question\" and \"good\" is a text, and the other a list of turns");
    expect_refusal("a.jsonl", "{'question': 'a', 'good': 'b', 'bad': 'c', 'system': 'd'}", options,
                   "it has \"system\", which only a chat has a place for");
    expect_refusal("a.jsonl", "{'good': [" SO "], 'bad': [" SO "], 'functions': [1]}", options,
                   "it has \"functions\"");
}

// ---- Overlong records ----

static const char long_and_short[] = "{'source': 'abcd', 'target': 'e'}\n"
                                     "{'source': 'a', 'target': 'bcde'}\n"
                                     "{'source': 'ab', 'target': 'c'}\n";

Test(encoding, overlong_records_are_cut_dropped_or_refused) {
    stc_dataset_options options = formatted(&translation_format);
    options.row_length = 2;
    const char *cut = "ids 97 98, 97 7, 97 98; targets 101 _, 100 101, 99 _; halves 0.5 0.5, 0.5 "
                      "-1, 0.5 0.5; lengths 2, 1, 2; target lengths 1, 2, 1";
    cr_expect_str_eq(spelled_rows("a.jsonl", long_and_short, options), cut);
    options.overlong = STC_OVERLONG_SPLIT;
    cr_expect_str_eq(spelled_rows("a.jsonl", long_and_short, options), cut);
    options.overlong = STC_OVERLONG_DROP;
    cr_expect_str_eq(spelled_rows("a.jsonl", long_and_short, options),
                     "ids 97 98; targets 99; halves 0.5 0.5; lengths 2; target lengths 1");
    stc_record_count overlong = stc_dataset_describe(must_open("a.jsonl", options)).overlong;
    cr_expect_eq(overlong.count, 2);
    cr_expect_str_eq(overlong.first, "a.jsonl, line 1");
    options.overlong = STC_OVERLONG_ERROR;
    must_refuse(try_to_open("a.jsonl", options), "line 1: the record needs a row of 4 tokens");
    options.row_length = 4;
    options.other_row_length = 3;
    must_refuse(try_to_open("a.jsonl", options),
                "line 2: the record needs a row of 4 tokens, but a row has at most 3");
}

Test(encoding, the_limit_is_for_each_document) {
    stc_dataset_options options = formatted(&preference_format);
    options.row_length = 2;
    cr_expect_str_eq(
        spelled_rows("a.jsonl", "{'good': 'abc', 'bad': 'de'}\n{'good': 'a', 'bad': 'b'}", options),
        "ids 97 98 100 101, 97 98 0 0; targets 98 99 101 257, 257 257 _ _; prior 0, "
        "0; lengths 4, 2; positions 0 1 0 1, 0 0 0 0");
}

// ---- Other keys, and refusals ----

Test(encoding, unread_keys_are_named_and_a_weight_is_honoured) {
    cr_expect_str_eq(spelled_rows("a.jsonl",
                                  "{'Review': 'a', 'stars': 1, 'id': 3, 'weight': 1}\n"
                                  "{'Review': 'b', 'stars': 2, 'weight': 0, 'note': null}",
                                  formatted(&review_format)),
                     "ids 97, 98; stars 1, _; lengths 1, 1");
    stc_dataset_facts facts = stc_dataset_describe(must_open("a.jsonl", formatted(&review_format)));
    cr_expect_str_eq(joined(facts.ignored_keys), "\"id\"");
    cr_expect_eq(facts.unscored.count, 1);
    cr_expect_str_eq(facts.unscored.first, "a.jsonl, line 2");
}

Test(encoding, bad_records_are_refused_with_their_line) {
    static const char *const cases[][3] = {
        {"a.jsonl", "\n{'text': 'a'}",
         "line 2: the record has \"text\", but needs \"Review\" with \"stars\""},
        {"a.csv", "text\na\n", "line 2: the record has \"text\", but needs \"Review\" with"},
        {"a.csv", "x,y\n1,2\n", "a table needs a header with \"Review\" with \"stars\""},
        {"a.csv", "review,stars\na,\n", "line 2: the record has \"review\", \"stars\" (null)"},
        {"a.csv", "review;stars\na;1\nb;1,5\n", "line 3: \"stars\" must be a number such as 2.5"},
        {"a.csv", "review,stars\na,0x10\n", "but is \"0x10\""},
        {"a.csv", "review,stars\na,1-2\n", "but is \"1-2\""},
        {"a.jsonl", "{'Review': 'a', 'stars': '3'}", "\"stars\" must be a number, but is a string"},
        {"a.jsonl", "{'Review': 3, 'stars': 3}", "\"Review\" must be a string, but is a number"},
        {"a.jsonl", "{'Review': 'a', 'stars': 1e39}", "'stars' cannot be 1e+39"},
        {"a.jsonl", "{'Review': 'a', 'stars': 1, 'stars': 2}", "\"stars\" has a duplicate"},
        {"a.jsonl", "{'Review': '\\ud83d', 'stars': 1}", "holds half of a character"},
        {"a.jsonl", "{'Review': 'a', 'stars': 1, 'weight': 2}", "\"weight\" is neither 0 nor 1"},
        {"a.jsonl", "{'Review': 'a', 'stars': -100}", "nor any other has a target to score"},
        {"a.txt", "Once upon a time", "a.txt holds plain text, but this task learns from records"},
        {"a.bin", "abcd", "a.bin holds tokens, but this task learns from records"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        expect_refusal(cases[index][0], cases[index][1], formatted(&review_format),
                       cases[index][2]);
    stc_dataset_options options = formatted(&translation_format);
    expect_refusal("a.jsonl", "{'source_ids': [1, 260], 'target': [1]}", options,
                   "\"source_ids\"[1]: token 260 is outside the model's vocabulary");
    expect_refusal("a.jsonl", "{'source_ids': [-100], 'target': [1]}", options,
                   "\"source_ids\"[0] is -100");
    options.vocabulary = 97;
    expect_refusal("a.jsonl", "{'source': 'a', 'target': 'A'}", options, "token 97 is outside");
    options.tokenizer = NULL;
    must_refuse(try_to_open("a.jsonl", options), "line 1: text needs a tokenizer");
    options.pack = true;
    must_refuse(try_to_open("a.jsonl", options), "cannot pack");
}

static const char *name_preferences(const stc_record *record, const void *context) {
    (void)context;
    return stc_record_suits(record, &preference_format) ? "prefer" : NULL;
}

Test(encoding, a_refusal_names_the_task_that_would_suit) {
    for (int index = 0; index < 2; index++) {
        stc_dataset_options options = formatted(index ? &review_format : NULL);
        options.other_task = name_preferences;
        const char *advice = "; the task for such a record is prefer";
        expect_refusal("a.jsonl", "{'good': 'a', 'bad': 'b'}", options, advice);
        expect_refusal("a.csv", "good;bad\na;b\n", options, advice);
    }
}

// ---- Mistakes in a format ----

static void make_mistake(stc_record *record, const void *context) {
    const char *mistake = context;
    int64_t count = 0;
    const double *numbers = stc_record_numbers(record, "x", &count);
    for (int64_t at = 0; at < count; at++)
        stc_record_repeat(record, "a", numbers[at], 1);
    stc_record_repeat(record, "b", 0, count + (strstr(mistake, "line up") != NULL));
    if (!strstr(mistake, "did not set"))
        stc_record_set(record, strstr(mistake, "no tensor") ? "e" : "c", 1);
    if (strstr(mistake, "a sequence") || strstr(mistake, "computed"))
        stc_record_set(record, strstr(mistake, "computed") ? "d" : "a", 1);
    if (strstr(mistake, "document"))
        stc_record_end_document(record);
    if (strstr(mistake, "is empty"))
        stc_record_end_document(record);
    for (int index = 0; index < 2 && strstr(mistake, "more documents"); index++)
        stc_record_repeat(record, index ? "a" : "b", 0, 1);
    if (strstr(mistake, "first"))
        stc_record_refuse(record, "the %s", "first");
    if (!stc_record_check(record, STC_OK))
        stc_record_refuse(record, "the second");
}

static const stc_record_format mistaken = {
    .keys = {{"x"}},
    .tensors = {{"a", STC_F32, .lengths = "n"},
                {"b", STC_I32, .lengths = "n"},
                {.name = "c"},
                {"d", .is_computed = true}},
    .encode = make_mistake,
};

Test(encoding, a_formats_own_mistakes_are_named) {
    stc_dataset_options options = {.format = &mistaken, .format_context = ""};
    cr_expect_str_eq(spelled_rows("a.jsonl", "{'x': [0.25, true]}", options),
                     "a 0.25 1; b 0 0; c 1; d 0; n 2");
    static const char *const mistakes[] = {"'b' has 3 numbers, but must line up with the 2 of 'a'",
                                           "the format did not set its tensor 'c'",
                                           "the row has no tensor 'e'",
                                           "tensor 'a' is a sequence",
                                           "tensor 'd' is computed",
                                           "document 2 of the row is empty",
                                           "more documents than its format's 1",
                                           "line 1: the first"};
    for (int index = 0; index < STC_COUNT(mistakes); index++) {
        options.format_context = mistakes[index];
        must_refuse(try_to_open("a.jsonl", options), mistakes[index]);
    }
    expect_refusal("a.jsonl", "{'x': [1, '2']}", options, "\"x\"[1] must be a number");
}

Test(encoding, a_descriptor_that_cannot_work_is_refused) {
    static const struct {
        stc_record_tensor tensors[5];
        const char *cause;
    } cases[] = {
        {{{.name = "a"}}, "needs a sequence"},
        {{{"a", STC_BF16, .lengths = "n"}}, "'a': its dtype must be"},
        {{{"a", STC_I32, "n", .padding = 0.5}}, "cannot hold the padding 0.5"},
        {{{"a", STC_F32, "n", .is_computed = true}}, "one that is computed must be"},
        {{{"a", STC_I32, .lengths = "n"}, {.name = "n"}}, "would have 'n' twice"},
        {{{"a", .lengths = "k"},
          {"b", .lengths = "l"},
          {"c", .lengths = "m"},
          {"d", .lengths = "n"},
          {"e", .lengths = "o"}},
         "at most 4"},
    };
    put_json("a.jsonl", "{'x': [1]}");
    for (int index = 0; index < STC_COUNT(cases); index++) {
        stc_record_format format = mistaken;
        memcpy(format.tensors, cases[index].tensors, sizeof cases[index].tensors);
        must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.format = &format}),
                    cases[index].cause);
    }
    must_refuse(try_to_open("a.jsonl", formatted(&(stc_record_format){0})), "needs `encode`");
}
