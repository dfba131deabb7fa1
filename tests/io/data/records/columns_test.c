// Renaming the records' columns.
#include "io/data/reading.h"

DATA_SUITE(columns);

#define RENAMING "prompt=question,completion=answer"

static stc_dataset_options with(const char *columns) {
    stc_dataset_options options = chatting();
    options.columns = columns;
    return options;
}

static void expect_rows(const char *paths, const char *columns, const char *renamed) {
    cr_expect_str_eq(rows_of(must_open(paths, with(columns))), rows_in(renamed), "%s", columns);
}

Test(columns, give_the_rows_of_a_file_that_was_renamed) {
    const char *renamed = "{'prompt': 'a', 'completion': 'b'} {'prompt': '', 'completion': 'c'}";
    put_json("a.jsonl", "{'question': 'a', 'answer': 'b', 'prompt': 'replaced'}\n"
                        "{'question': '', 'answer': 'c'}");
    put_text("a.csv", "A title\r\nid;Question;Answer\r\n1;a;b\r\n2;;c\r\n");
    put_text("table.txt", "question\tanswer\na\tb\n\tc\n");
    put_json("turned.jsonl",
             "{'completion': 'a', 'prompt': 'b'} {'completion': '', 'prompt': 'c'}");
    expect_rows("a.jsonl", RENAMING, renamed);
    expect_rows("a.csv", "prompt = Question, completion = answer", renamed);
    expect_rows("table.txt", RENAMING, renamed);
    expect_rows("turned.jsonl", "prompt=completion,completion=prompt", renamed);
    cr_expect_str_eq(joined(stc_dataset_describe(must_open("a.csv", with(RENAMING))).ignored_keys),
                     "\"id\"");
}

Test(columns, of_a_table_hold_lists_by_their_keys) {
    put_text("a.tsv", "chat\ttools\n[{\"role\": \"user\", \"content\": \"a\"}, "
                      "{\"role\": \"assistant\", \"content\": \"b\"}]\t[not JSON\n");
    expect_rows("a.tsv", "messages=chat,tools=",
                "{'messages': [{'role': 'user', 'content': 'a'}, "
                "{'role': 'assistant', 'content': 'b'}]}");
}

Test(columns, may_differ_between_files_and_be_dropped) {
    put_json("1.jsonl", "{'body': 'a', 'story': 'x', 'messages': 3} {'body': null, 'story': 'b'}");
    put_json("2.jsonl", "{'story': 'c'} {'text': 'd'}");
    expect_rows("1.jsonl 2.jsonl", "text=body,text=story,messages=",
                "{'text': 'a'} {'text': 'b'} {'text': 'c'} {'text': 'd'}");
}

#define CHAT "[{'role': 'user', 'content': 'x'}, {'role': 'assistant', 'content': 'y'}]"

Test(columns, decide_the_format_of_a_record_that_fits_another_too) {
    put_json("both.jsonl", "{'question': 'a', 'answer': 'b', 'messages': " CHAT ", 'text': 'z'}");
    put_json("chat.jsonl", "{'question': null, 'answer': null, 'messages': " CHAT "}");
    put_text("a.csv", "Prompt,completion,body\na,b,c\n");
    expect_rows("both.jsonl chat.jsonl", RENAMING,
                "{'prompt': 'a', 'completion': 'b'} {'messages': " CHAT "}");
    expect_rows("both.jsonl", "text=text", "{'text': 'z'}");
    expect_rows("both.jsonl", "instruction=question,output=answer",
                "{'instruction': 'a', 'output': 'b'}");
    expect_rows("both.jsonl", "system=question", "{'system': 'a', 'messages': " CHAT "}");
    expect_rows("a.csv", "text=body", "{'text': 'c'}");
    cr_expect_str_eq(
        joined(stc_dataset_describe(must_open("both.jsonl", with(RENAMING))).ignored_keys),
        "\"messages\" \"text\"");
    must_refuse(try_to_open("both.jsonl", with("prompt=question,output=answer")),
                "\"prompt\" with \"completion\"");
}

Test(columns, are_found_in_any_record) {
    FILE *file = fopen("a.jsonl", "w");
    cr_assert(file);
    for (int line = 0; line < 500; line++)
        fputs("{\"text\": \"a\"}\n", file);
    fputs("{\"body\": \"b\"}\n", file);
    fclose(file);
    cr_expect_eq(stc_dataset_describe(must_open("a.jsonl", with("text=body"))).rows, 501);
}

Test(columns, that_are_mistaken_are_refused_with_those_that_there_are) {
    static const struct {
        const char *columns, *cause;
    } mistakes[] = {
        {NULL, "say which column is which with .columns KEY=COLUMN"},
        {"prompt=questoin,completion=answer",
         "has no column \"questoin\"; the columns are \"question\", \"answer\""},
        {"question=prompt,answer=completion", "The key comes first, as prompt=question"},
        {"promt=question,completion=answer", "\"promt\" is no key that is read"},
        {"text=question,reply=answer", "\"reply\" is no key that is read"},
        {RENAMING ",weight=score",
         "no record has a column \"score\"; the columns are \"question\", \"answer\""},
        {RENAMING ",lable=", "no record has a column \"lable\""},
        {"prompt:question", "needs KEY=COLUMN, not 'prompt:question'"},
        {"text=answer,", "needs KEY=COLUMN, not ''"},
        {" =answer", "needs KEY=COLUMN"},
    };
    put_json("a.jsonl", "{'question': 'a', 'answer': 'b'}");
    put_text("a.csv", "question,answer\na,b\n");
    for (int index = 0; index < STC_COUNT(mistakes); index++) {
        must_refuse(try_to_open("a.jsonl", with(mistakes[index].columns)), mistakes[index].cause);
        must_refuse(try_to_open("a.csv", with(mistakes[index].columns)), mistakes[index].cause);
    }
    put_json("twice.jsonl", "{'body': 'a', 'body': 'b'}");
    must_refuse(try_to_open("twice.jsonl", with("text=body")), "has a duplicate");
    put_json("null.jsonl", "{'body': null, 'text': 'replaced'}");
    must_refuse(try_to_open("null.jsonl", with("text=body")), "\"text\" (null)");
    put_text("a.txt", "plain text");
    must_refuse(try_to_open("a.txt", with("text=body")), "a.txt holds text or tokens");
    char too_long[300] = "text=";
    memset(too_long + 5, 'a', 256);
    must_refuse(try_to_open("a.jsonl", with(too_long)), "names of up to 255 bytes");
}
