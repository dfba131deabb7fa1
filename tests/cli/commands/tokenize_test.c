#include "cli/command.h"
#include "io/data/toy_tokenizers.h"

static void enter(void) {
    command_enter();
    put_toy_bpe("bpe");
    put_toy_wordpiece("pieces");
}

TestSuite(tokenize, .init = enter, .fini = command_leave);

Test(tokenize, a_text_gives_its_ids_in_the_tokenizers_frame) {
    cr_expect_str_eq(stagecoach("tokenize --text the").out, "116 104 101\n");
    cr_expect_str_eq(stagecoach("tokenize --text the --tokenizer bpe --json").out,
                     "{\"ids\": [256, 101]}\n");
    cr_expect_str_eq(stagecoach("tokenize --text b --tokenizer pieces/tokenizer.json").out,
                     "2 6 3\n");
    cr_expect_str_eq(stagecoach("tokenize --text= --tokenizer bpe").out, "\n");
}

Test(tokenize, a_chat_ends_with_the_opening_of_the_reply) {
    cr_expect_str_eq(
        stagecoach("tokenize --text A --chat --chat-template chatml --tokenizer bpe").out,
        "258 117 115 101 114 10 65 259 10 258 97 115 115 105 115 116 97 110 116 10\n");
}

Test(tokenize, data_gives_its_ids_or_a_token_file_of_them) {
    put_text("in/a.txt", "the");
    put_text("in/b.txt", "x");
    json_t *listed = stagecoach_json("tokenize --tokenizer bpe --data in");
    cr_expect_str_eq(scratch_keep(json_dumps(value_at(listed, "ids"), 0)), "[256, 101, 257, 120]");

    json_t *written = stagecoach_json("tokenize --tokenizer bpe --data in --out new/in.bin");
    cr_expect_eq(NUMBER_AT(written, "tokens"), 4);
    size_t size = 0;
    const char *file = contents_of("new/in.bin", &size);
    const int32_t header[] = {20240520, 1, 4};
    const uint16_t ids[] = {256, 101, 257, 120};
    cr_assert_eq(size, 1024 + sizeof ids);
    cr_expect_arr_eq(file, header, sizeof header);
    cr_expect_arr_eq(file + 1024, ids, sizeof ids);
}

Test(tokenize, shown_rows_have_their_scored_tokens_marked) {
    put_text("a.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"4\"}\n"
                        "{\"input_ids\": [97, 98, 99], \"labels\": [-100, 120, -100]}\n");
    cr_expect_str_eq(stagecoach("tokenize --tokenizer bpe --data a.jsonl --show 5").out,
                     "row 1: 5 inputs, 2 targets\n2+2=«4<|endoftext|>»\n\n"
                     "row 2: 2 inputs, 1 target\na«b→x»\n\n"
                     "tokens  9\nrows    2 of up to 5 tokens\n");
    json_t *shown = stagecoach_json("tokenize --tokenizer bpe --data a.jsonl --show 1");
    cr_expect_str_eq(scratch_keep(json_dumps(value_at(shown, "shown"), 0)),
                     "[{\"input_ids\": [50, 43, 50, 61, 52], "
                     "\"targets\": [-100, -100, -100, 52, 257]}]");
    must_fail(stagecoach("tokenize --tokenizer bpe --data a.jsonl --out a.bin"), 2,
              "a token file scores every token");
    cr_expect_not(exists("a.bin"));
}

Test(tokenize, a_model_brings_its_tokenizer_and_its_limits) {
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 260, \"n_positions\": 16, "
                            "\"n_embd\": 8, \"n_head\": 1, \"n_layer\": 1}");
    stagecoach_json(TRAIN "--tokenizer bpe --steps 1 --out run");
    cr_expect_str_eq(stagecoach("tokenize --model run/model --text the").out, "256 101\n");
    json_t *rows = stagecoach_json("tokenize --model run/model --data text.txt");
    cr_expect_eq(NUMBER_AT(rows, "seq_len"), 16);
    cr_expect_eq(NUMBER_AT(rows, "tokens"), TEXT_BYTES - 20);
}

Test(tokenize, what_cannot_be_meant_is_refused_and_no_input_is_replaced) {
    must_fail(stagecoach("tokenize"), 2, "either --text or --data");
    must_fail(stagecoach("tokenize --text a --data text.txt"), 2, "either --text or --data");
    must_fail(stagecoach("tokenize --text a --out a.bin"), 2, "--out is for the rows of --data");
    must_fail(stagecoach("tokenize --text caf\xe9 --tokenizer bpe"), 2, "UTF-8");
    must_fail(stagecoach("tokenize --text a --chat --tokenizer bpe"), 2, "template");
    must_fail(stagecoach("tokenize --data text.txt --out ./text.txt"), 2, "--data reads");
    must_fail(stagecoach("tokenize --data text.txt --tokenizer bpe --out bpe/tokenizer.json"), 2,
              "--tokenizer reads");
    put_text("a.jsonl", "{\"text\": 1}");
    must_fail(stagecoach("tokenize --data a.jsonl --out a.bin"), 2, "a.jsonl, line 1");
    cr_expect_not(exists("a.bin"));
}
