#include "io/data/reading.h"

#include <stdio.h>

DATA_SUITE(records);

Test(records, a_text_is_scored_up_to_one_end_of_text_token) {
    cr_expect_str_eq(rows_in("{'text': 'the'}"), "256 101 > 101 257");
    cr_expect_str_eq(rows_in("{'text': 'the<|endoftext|>'}"), "256 101 > 101 257");
    cr_expect_str_eq(rows_in("{'text': 'a\\u0000\\n'}"), "97 0 10 > 0 10 257");
    cr_expect_str_eq(rows_in("{'x': NaN, 'text': '\\'NaN'}"), "34 78 97 78 > 78 97 78 257");
}

Test(records, a_completion_is_scored_and_its_prompt_is_not) {
    cr_expect_str_eq(rows_in("{'prompt': 'abt', 'completion': 'hc'}"),
                     "97 98 116 104 99 > _ _ 104 99 257");
    cr_expect_str_eq(rows_in("{'prompt': 'a', 'completion': ''}"), "97 > 257");
}

Test(records, labels_line_up_with_their_ids) {
    cr_expect_str_eq(rows_in("{'input_ids': [1, 2, 3.0]}"), "1 2 > 2 3");
    cr_expect_str_eq(rows_in("{'input_ids': [1, 2, 3, 4], 'labels': [1, -100, 9, 4]}"),
                     "1 2 3 > _ 9 4");
    cr_expect_str_eq(rows_in("{'input_ids': [0, 1, 2, 0], 'attention_mask': [0, 1, 1, 0]}"),
                     "1 > 2");
}

// <|im_start|>user\nA<|im_end|>\n and <|im_start|>assistant\nB<|im_end|>\n, but for the last \n.
#define USER "258 117 115 101 114 10 65 259 10 "
#define ASSISTANT "258 97 115 115 105 115 116 97 110 116 10 66 259"
#define ELEVEN "_ _ _ _ _ _ _ _ _ _ _ "
#define UNTIL_THE_REPLY "_ _ _ _ _ _ _ _ " ELEVEN

Test(records, a_chat_is_scored_on_each_reply_and_its_end_of_turn) {
    static const char one_round[] = USER ASSISTANT " > " UNTIL_THE_REPLY "66 259 _";
    cr_expect_str_eq(rows_in("{'prompt': 'extra', 'messages': [{'role': 'user', 'content': 'A'}, "
                             "{'role': 'assistant', 'content': 'B', 'tool_calls': []}]}"),
                     one_round);
    cr_expect_str_eq(
        rows_in(
            "{'conversations': [{'from': 'human', 'value': 'A'}, {'from': 'gpt', 'value': 'B'}]}"),
        one_round);
    cr_expect_str_eq(
        rows_in("{'messages': [{'role': 'user', 'content': [{'type': 'text', 'text': 'A'}]}, "
                "{'role': 'assistant', 'content': [{'text': ''}, {'text': 'B'}, {'text': ''}]}]}"),
        one_round);

#define ROUND "{'role': 'user', 'content': 'A'}, {'role': 'assistant', 'content': 'B'}"
    cr_expect_str_eq(rows_in("{'messages': [" ROUND ", " ROUND "]}"),
                     USER ASSISTANT " 10 " USER ASSISTANT " > " UNTIL_THE_REPLY
                                    "66 259 _ _ " UNTIL_THE_REPLY "66 259 _");
    cr_expect_str_eq(rows_in("{'prompt': [" ROUND "], 'completion': [" ROUND "]}"),
                     USER ASSISTANT " 10 " USER ASSISTANT " > " UNTIL_THE_REPLY
                                    "_ _ _ _ " UNTIL_THE_REPLY "66 259 _");
    cr_expect_str_eq(rows_in("{'system': 'S', 'conversations': [" ROUND "]}"),
                     rows_in("{'messages': [{'role': 'system', 'content': 'S'}, " ROUND "]}"));
}

Test(records, every_ordinary_variant_gives_the_clean_rows) {
    static const char *const variants[][2] = {
        {"a.jsonl", "{'text':'a}'}\n{'text':'\\\\'}"},
        {"a.JSONL", "\xef\xbb\xbf{'text': 'a}'}\r\n\r\n \t\r\n{'text': '\\\\'}\r\n\r\n"},
        {"a.ndjson", "{'text': 'a}'}\n\xef\xbb\xbf{'text': '\\u005c'}\n"},
        {"a.jsonl", "{'id': 123456789012345678901, 'text': 'a}', 'messages': null}\n"
                    "{'meta': [{'x': '\\'{'}, {}], 'text': '\\\\'}\n"},
        {"a.jsonl", "{'a': [NaN, -Infinity], 'text': 'a}'}\n{'text': '\\\\', 'b': Infinity}"},
        {"a.json", "{'text': 'a}'}\n{'text': '\\\\'}\n"},
        {"a.json", "[{'text':'a}'},{'text':'\\\\'}]"},
        {"a.jsonl", "[\n  {\n    'text': 'a}'\n  },\n  {\n    'text': '\\\\'\n  }\n]\n"},
        {"a.jsonl", "{\n  'text': 'a}'\n}\n{\n  'text': '\\\\'\n}\n"},
    };
    static const char clean[] = "97 125 > 125 257 | 92 > 257";
    for (int index = 0; index < STC_COUNT(variants); index++) {
        put_json(variants[index][0], variants[index][1]);
        cr_expect_str_eq(rows_of(must_open(variants[index][0], chatting())), clean, "variant %d",
                         index);
    }
    static const uint16_t wide[] = u"\ufeff{\"text\": \"a}\"}\r\n{\"text\": \"\\\\\"}";
    put_bytes("a.jsonl", wide, sizeof wide - 2);
    cr_expect_str_eq(rows_of(must_open("a.jsonl", chatting())), clean);
}

Test(records, a_bad_one_is_refused_with_its_line_and_its_cause) {
    static const char *const mistakes[][2] = {
        {"{'text': 'b'\n{'text': 'c'}", "not valid JSON: '}' expected near '{', in line 4"},
        {"{'text': 'b\n{'text': 'c'}", "not valid JSON"},
        {"{'text': 'b", "may be cut off"},
        {"{'text': 'caf\xe9'}", "save the file as UTF-8"},
        {"{'text': 'a', 'text': 'b'}", "duplicate"},
        {"{text: 'a'}", "at its character 5"},
        {"plain words", "found 'plain words', but expected a record"},
        {"[{'text': 'b'}]", "expected a record"},
        {"{'instruction': 'a', 'text': null}", "has \"instruction\", \"text\" (null), but needs"},
        {"{}", "has no keys"},
        {"{'prompt': 'a'}", "\"prompt\" with \"completion\""},
        {"{'text': NaN}", "has \"text\" (null), but needs"},
        {"{'text': 'b', 'x': NaNa}", "not valid JSON"},
        {"{'text': 3}", "\"text\" must be a string, but is a number"},
        {"{'prompt': 'a', 'completion': ['b']}", "\"completion\" must be a string"},
        {"{'input_ids': []}", "\"input_ids\" is empty"},
        {"{'input_ids': '1 2'}", "\"input_ids\" must be an array"},
        {"{'input_ids': [[1, 2], [3, 4]]}", "\"input_ids\"[0] must be a number"},
        {"{'input_ids': [1, -100]}", "\"input_ids\"[1] is -100"},
        {"{'input_ids': [1, 2.5]}", "\"input_ids\"[1] is 2.5"},
        {"{'input_ids': [1, 4294967297]}", "\"input_ids\"[1] is 4294967297"},
        {"{'input_ids': [1, 260]}", "token 260 is outside the model's vocabulary of 260"},
        {"{'input_ids': [1, 2], 'labels': [2]}", "\"labels\" has 1 numbers"},
        {"{'input_ids': [1, 2], 'labels': [1, -1]}", "\"labels\"[1] is -1"},
        {"{'input_ids': [1, 2], 'labels': [1, 260]}", "\"labels\"[1]: token 260"},
        {"{'messages': []}", "\"messages\" is empty"},
        {"{'messages': ['hi']}", "\"messages\"[0]: it is a string"},
        {"{'messages': [{'role': 'user'}]}", "\"content\" must be a string, but is missing"},
        {"{'messages': [{'role': 'user', 'content': [{'text': 'a'}, {'type': 'image'}]}]}",
         "\"messages\"[0]: \"content\"[1]: its type is \"image\""},
        {"{'messages': [{'role': 'user', 'content': [{'type': 'text'}]}]}", "\"text\" must be"},
        {"{'messages': [{'role': 'user', 'content': ['a']}]}", "\"content\"[0]: it is a string"},
        {"{'messages': [{'role': 'robot', 'content': 'a'}]}", "robot"},
        {"{'messages': [{'role': 'assistant', 'tool_calls': [{}]}]}", "\"tool_calls\""},
    };
    for (int index = 0; index < STC_COUNT(mistakes); index++) {
        char file[256];
        snprintf(file, sizeof file, "{'text': 'a'}\n\n%s", mistakes[index][0]);
        put_json("a.jsonl", file);
        must_refuse(try_to_open("a.jsonl", chatting()), "a.jsonl, line 3: ");
        must_refuse(try_to_open("a.jsonl", chatting()), mistakes[index][1]);
    }
}

#define GOOD "{\"text\": \"a\"}"

Test(records, a_bad_file_is_refused_with_its_cause) {
    static const bad_file files[] = {
        {"blank.jsonl", BYTES("\n \n"), "holds no records"},
        {"bare.json", BYTES("[]"), "holds no records"},
        {"cut.json", BYTES("[" GOOD ",\n" GOOD), "ends at line 2 before its array closes"},
        {"comma.json", BYTES("[" GOOD "\n" GOOD "]"), "line 2: found '{\"text\": \"a\"}]'"},
        {"two.json", BYTES("[" GOOD "] []"), "nothing after the array"},
        {"third.json", BYTES("[" GOOD "," GOOD ",{}]"), "line 1, record 3: "},
        {"first.jsonl", BYTES("{}\nwords"), "line 1: the record has no keys"},
        {"packed.jsonl", BYTES("\x1f\x8b\x08\0"), "gzip"},
        {"idle.jsonl", BYTES("{\"input_ids\": [1, 2], \"labels\": [1, -100]}"),
         "has a token to score"},
    };
    must_refuse_files(files, STC_COUNT(files), chatting());

    put_json("a.jsonl", "{'messages': [" ROUND "]}");
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.tokenizer = bpe_tokenizer()}),
                "template");
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){0}), "a chat needs a tokenizer");
}

Test(records, an_overlong_one_is_cut_or_dropped_or_refused) {
    put_json("a.jsonl", "{'input_ids': [1, 2, 3]}\n{'input_ids': [4, 5, 6, 7]}\n");
    stc_dataset_options options = {.row_length = 2};
    stc_dataset *dataset = must_open("a.jsonl", options);
    cr_expect_str_eq(rows_of(dataset), "1 2 > 2 3 | 4 5 > 5 6");
    cr_expect_eq(stc_dataset_describe(dataset).overlong.count, 1);
    cr_expect_str_eq(stc_dataset_describe(dataset).overlong.first, "a.jsonl, line 2");

    options.overlong = STC_OVERLONG_DROP;
    cr_expect_str_eq(rows_of(must_open("a.jsonl", options)), "1 2 > 2 3");
    options.row_length = 1;
    must_refuse(try_to_open("a.jsonl", options), "none is left");
    options = (stc_dataset_options){.positions = 2, .overlong = STC_OVERLONG_ERROR};
    must_refuse(try_to_open("a.jsonl", options), "line 2: the record needs a row of 3 tokens");
}

// The first `long_ones` of 640 records have 100 inputs and more, and the others 3 to 9.
static stc_dataset_facts facts_with(int long_ones, stc_dataset_options options) {
    FILE *file = fopen("a.jsonl", "we");
    for (int line = 0; line < 640; line++) {
        fputs("{\"input_ids\": [1", file);
        for (int at = 0; at < (line < long_ones ? 100 + line : 3 + line % 7); at++)
            fputs(", 2", file);
        fputs("]}\n", file);
    }
    cr_assert_eq(fclose(file), 0);
    return stc_dataset_describe(must_open("a.jsonl", options));
}

Test(records, the_longest_is_named_and_long_ones_count_as_rare_while_few_batches_have_one) {
    stc_dataset_options options = {.batch_rows = 8};
    stc_dataset_facts facts = facts_with(14, options);
    cr_expect(facts.row_length == 113 && facts.usual_row_length == 9);
    cr_expect_str_eq(facts.longest_record, "a.jsonl, line 14");
    cr_expect_eq(facts_with(15, options).usual_row_length, 0);
    cr_expect_eq(facts_with(0, options).usual_row_length, 0);
    cr_expect_eq(facts_with(320, options).median_row_length, 9);
    cr_expect_geq(facts_with(321, options).median_row_length, 100);
    cr_expect_eq(facts_with(14, (stc_dataset_options){.batch_rows = 16}).usual_row_length, 0);

    options.row_length = 50;
    cr_expect_null(facts_with(14, options).longest_record);
    cr_expect_eq(facts_with(14, options).usual_row_length, 9);
    options.overlong = STC_OVERLONG_SPLIT; // which makes two long rows of each
    cr_expect_eq(facts_with(14, options).usual_row_length, 0);
}

Test(records, an_overlong_text_may_go_on_in_further_rows_but_a_reply_is_cut) {
    put_json("a.jsonl", "{'text': 'abcde'}\n{'prompt': 'ab', 'completion': 'cd'}\n"
                        "{'input_ids': [1, 2, 3, 4], 'labels': [-100, 2, 3, 4]}");
    stc_dataset_options options = chatting();
    options.positions = 2;
    options.overlong = STC_OVERLONG_SPLIT;
    stc_dataset *dataset = must_open("a.jsonl", options);
    cr_expect_str_eq(rows_of(dataset), "97 98 > 98 99 | 99 100 > 100 101 | 101 > 257 | "
                                       "97 98 > _ 99 | 1 2 > 2 3 | 3 > 4");
    cr_expect_str_eq(tokens_of(dataset), "97 98 99 100 101 257 97 98 99 1 2 3 4");
    cr_expect_eq(stc_dataset_describe(dataset).continued.count, 2);
    cr_expect_str_eq(stc_dataset_describe(dataset).overlong.first, "a.jsonl, line 2");
}

Test(records, one_with_nothing_to_score_keeps_its_row_and_is_counted) {
    put_json("a.jsonl", "{'text': 'ab'}\n{'text': ''}\n{'prompt': 'abc', 'completion': 'd'}");
    stc_dataset_options options = {.row_length = 2, .tokenizer = byte_tokenizer()};
    stc_dataset *dataset = must_open("a.jsonl", options);
    cr_expect_str_eq(rows_of(dataset), "97 > 98 | 0 > _ | 97 98 > _ _");
    cr_expect_eq(stc_dataset_describe(dataset).unscored.count, 2);
    cr_expect_str_eq(stc_dataset_describe(dataset).unscored.first, "a.jsonl, line 2");
}

Test(records, many_come_back_in_order_from_disk_on_any_count_of_threads) {
    enum { RECORDS = 3000 };
    FILE *file = fopen("a.jsonl", "w");
    for (int index = 0; index < RECORDS; index++) // one of them is larger than a window
        fprintf(file, "{\"text\": \"%0*d\"}\n", index == 1000 ? 1200000 : 100 + index % 700, index);
    fflush(file);
    stc_dataset_options options = {.row_length = 1000, .tokenizer = byte_tokenizer(), .threads = 3};
    stc_dataset *dataset = must_open("a.jsonl", options);
    cr_assert_eq(stc_dataset_describe(dataset).rows, RECORDS);
    cr_assert_gt(stc_dataset_describe(dataset).tokens, 1 << 20);
    int wrong = 0;
    for (int index = 0; index < RECORDS; index += 7) {
        stc_batch batch = batch_of(dataset, index, 1);
        int32_t length = *(const int32_t *)batch.tensors[2].data;
        const int32_t *targets = batch.tensors[1].data;
        wrong += length != 99 + index % 700 || targets[length - 2] != '0' + index / 10 % 10 ||
                 targets[length - 1] != '0' + index % 10;
    }
    cr_expect_eq(wrong, 0);

    for (int index = 0; index < 100; index++)
        fputs("{}\n", file);
    fclose(file);
    must_refuse(try_to_open("a.jsonl", options), "a.jsonl, line 3001: ");
}

Test(records, one_batch_is_found_while_another_is_encoded_and_the_first_error_stays_first) {
    enum { RECORDS = 20000 };
    FILE *file = fopen("a.jsonl", "w");
    for (int index = 0; index < RECORDS; index++)
        fprintf(file, "{\"input_ids\": [%d, 1], \"key%d\": 0}\n", index, index / 100);
    fflush(file);
    const char *ignored = NULL;
    for (int threads = 1; threads <= 40; threads += 39) {
        stc_dataset *dataset = must_open("a.jsonl", (stc_dataset_options){.threads = threads});
        const int32_t *ids = ids_of(dataset);
        int wrong = 0;
        for (int64_t index = 0; index < RECORDS; index++)
            wrong += ids[2 * index] != index;
        cr_expect(stc_dataset_describe(dataset).rows == RECORDS && !wrong);
        ignored = ignored ? ignored : joined(stc_dataset_describe(dataset).ignored_keys);
        cr_expect_str_eq(joined(stc_dataset_describe(dataset).ignored_keys), ignored);
    }
    fputs("stray\n", file);
    fclose(file);
    must_refuse(try_to_open("a.jsonl", (stc_dataset_options){.vocabulary = 16000, .threads = 2}),
                "a.jsonl, line 16001: token 16000");
}
