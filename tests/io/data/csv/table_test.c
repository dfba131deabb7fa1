// CSV and TSV, and records in files that are named as text.
#include "io/data/reading.h"

#include <stdio.h>

DATA_SUITE(table);

static const char *text_in(const char *path, const char *contents) {
    put_text(path, "%s", contents);
    return text_of_rows(must_open(path, chatting()), bpe_tokenizer());
}

#define END "<|endoftext|>]"

Test(table, every_ordinary_variant_gives_the_clean_rows) {
    static const char *const variants[][2] = {
        {"a.csv", "prompt,completion\n\"a,\nb\",\"5\"\" é\"\nc,d\n"},
        {"a.CSV", "\ufeffPrompt,COMPLETION\r\n\"a,\r\nb\",\"5\"\" é\"\r\nc,d"},
        {"a.csv", "prompt,completion\r\"a,\rb\",5\" é\rc,d\r"},
        {"a.csv", "\"prompt\",\"completion\"\n\"a,\nb\",\"5\"\" é\"\n\"c\",\"d\""},
        {"a.csv", "prompt,completion\r\"a,\nb\",5\" é\rc,d"},
        {"a.csv", "prompt;completion\n\"a,\nb\";5\" é\nc;d\n"},
        {"a.csv", "sep=:\nprompt:completion\n\"a,\nb\":5\" é\nc:d\n"},
        {"a.csv", "prompt|completion\n\"a,\nb\"|5\" é\nc|d\n"},
        {"a.tsv", "completion\tprompt\n5\" é\t\"a,\nb\"\nd\tc\n"},
        {"a.txt", "prompt\tcompletion\tmy notes\n\"a,\nb\"\t5\" é\nc\td\t\n"},
        {"a.txt", "prompt,completion\n\"a,\nb\",5\" é\nc,d\n"},
        {"a.csv", "prompt, completion\n\"a,\nb\", \"5\"\" é\"\nc, d\n"},
        {"a.csv", "My data,,\n,,\n\nprompt,completion,\n\"a,\nb\",5\" é,\n,,\n \nc,d,\n,,\n\n"},
        {"a.csv", ",prompt,id,completion,id\n0,\"a,\nb\",x,5\" é,y\n1,c,,d\n"},
        {"a.csv", "prompt,completion\n\"a,\nb\",5\" é\n\ufeffprompt,completion\nc,d\n"},
    };
    static const char clean[] = "a,\nb[5\" é" END " | c[d" END;
    for (int index = 0; index < STC_COUNT(variants); index++)
        cr_expect_str_eq(text_in(variants[index][0], variants[index][1]), clean, "variant %d",
                         index);
    static const uint16_t wide[] = u"\ufeffprompt\tcompletion\r\n\"a,\nb\"\t5\" é\r\nc\td\r\n";
    put_bytes("a.txt", wide, sizeof wide - 2);
    cr_expect_str_eq(text_of_rows(must_open("a.txt", chatting()), bpe_tokenizer()), clean);
}

Test(table, a_cell_is_the_text_that_it_holds) {
    cr_expect_str_eq(text_in("a.csv", "prompt,completion\n007 , 1.50\n[x],[1]\n,ab\n"),
                     "007 [ 1.50" END " | [x][[1]" END " | a[b" END);
    cr_expect_str_eq(text_in("a.csv", "text\na,b;c\n\"d,e\"\n"), "a[,b;c" END " | d[,e" END);
}

Test(table, a_row_means_what_the_same_record_does_in_json) {
    static const char *const twins[][2] = {
        {"instruction,input,output,system\nA,,B,S\nC,D,E,\n",
         "{'instruction': 'A', 'output': 'B', 'system': 'S'}"
         "{'instruction': 'C', 'input': 'D', 'output': 'E'}"},
        {"text,prompt,completion,weight,label\nab,,,0,\n,c,d,1,TRUE\n",
         "{'text': 'ab', 'weight': 0} {'prompt': 'c', 'completion': 'd'}"},
        {"input_ids,labels\n\"[1, 2, 3]\",\"[1, -100, 3]\"\n",
         "{'input_ids': [1, 2, 3], 'labels': [1, -100, 3]}"},
        {"messages\n\"[{\"\"role\"\": \"\"assistant\"\", \"\"content\"\": \"\"A\"\"}]\"\n",
         "{'messages': [{'role': 'assistant', 'content': 'A'}]}"},
    };
    for (int index = 0; index < STC_COUNT(twins); index++) {
        put_text("a.csv", "%s", twins[index][0]);
        cr_expect_str_eq(rows_of(must_open("a.csv", chatting())), rows_in(twins[index][1]));
    }
}

#define HEADER "prompt,completion\n\"a\nb\",c\n"

Test(table, a_bad_one_is_refused_with_its_line_and_its_cause) {
    static const bad_file files[] = {
        {"a.csv", BYTES("question,answer\na,b\n"), "starts with 'question,answer', but a table"},
        {"a.csv", BYTES("id,kind\n1,text\n2,b\n"), "needs a header"},
        {"a.csv", BYTES("prompt,completion\n,\n"), "holds no records"},
        {"a.csv", BYTES(HEADER "d,e,f\n"), "line 4: the row has more cells than the 2"},
        {"a.csv", BYTES(HEADER "d,\n"), "line 4: the record has \"prompt\", \"completion\" (null)"},
        {"a.csv", BYTES(HEADER "d,\"e\nf,g\n"), "line 4: a cell that opens with a quote has no"},
        {"a.csv", BYTES(HEADER "\"d\" e,f\n"), "line 4: a cell that opens with a quote goes on"},
        {"a.csv", BYTES(HEADER "d,caf\xe9\n"), "line 4: \"completion\" is not UTF-8"},
        {"a.csv", BYTES("text,Text\na,b\n"), "line 2: \"text\" has a duplicate"},
        {"a.csv", BYTES("prompt,completion,label\na,b,FALSE\n"), "\"label\" marks the reply"},
        {"a.csv", BYTES("prompt,completion\n[{'role': 'user'}],b\n"),
         "\"prompt\": the record is not"},
        {"a.csv", BYTES("\xd0\xcf\x11\xe0"), "save it as CSV"},
    };
    must_refuse_files(files, STC_COUNT(files), chatting());
}

Test(table, rows_cross_the_ends_of_windows_on_any_count_of_threads) {
    enum { ROWS = 20000 };
    FILE *table = fopen("a.csv", "w"), *lines = fopen("a.jsonl", "w");
    fputs("id,text\r\n", table);
    for (int row = 0; row < ROWS; row++) { // one of them is larger than a window
        int width = row == 9000 ? 1200000 : row % 90;
        fprintf(table, "%d,\"%0*d\r\n\"\"\"\r\n", row, width, row);
        fprintf(lines, "{\"text\": \"%0*d\\n\\\"\"}\n", width, row);
    }
    fclose(lines);
    fflush(table);
    stc_dataset_options options = {.row_length = 64, .tokenizer = byte_tokenizer(), .threads = 3};
    uint64_t of_table = 0, of_lines = 0;
    must_succeed(stc_dataset_fingerprint(must_open("a.csv", options), &of_table));
    must_succeed(stc_dataset_fingerprint(must_open("a.jsonl", options), &of_lines));
    cr_expect_eq(of_table, of_lines);
    fputs("a,b,c", table);
    fclose(table);
    must_refuse(try_to_open("a.csv", options), "a.csv, line 40002: ");
}

static int64_t records_in(const char *path, const char *json) {
    put_json(path, json);
    return stc_dataset_describe(must_open(path, chatting())).records;
}

Test(table, records_are_known_under_any_name_but_those_of_plain_text_and_code) {
    cr_expect_eq(records_in("a.txt", "{'text': 'a'}\n{'text': 'b'}\n"), 2);
    cr_expect_eq(records_in("a", "[\n  {\n    'text': 'a'\n  }\n]"), 1);
    cr_expect_eq(records_in("a.text", "{'text': 'a'}\n{'text': 'b'}\n"), 0);
    cr_expect_eq(records_in("a.text", "prompt,completion\na,b\n"), 0);
    cr_expect_eq(records_in("a.js", "{'a': 1}\n{'b': 2}\n"), 0);
    put_json("a.txt", "{'q': 'a'}\n{'q': 'b'}\n");
    must_refuse(try_to_open("a.txt", chatting()), "give it the extension .text");
}

Test(table, plain_text_that_starts_as_records_might_stays_text) {
    static const char *const texts[] = {"[1] A note",   "{braces} and more", "{'one': 'object'}",
                                        "text\nand so", "text, and more\n",  "\"text\", said I"};
    for (int index = 0; index < STC_COUNT(texts); index++)
        cr_expect_eq(records_in("a.txt", texts[index]), 0, "%s", texts[index]);
}
