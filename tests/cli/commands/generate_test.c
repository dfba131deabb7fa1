#include "cli/command.h"
#include "io/data/toy_tokenizers.h"

#include <stdio.h>

COMMAND_SUITE(generate);

Test(generate, continues_what_the_model_learned_past_the_end_of_its_window) {
    // Lines of 45 bytes start the rows of 16 at every place in a line, as the window will.
    char text[16 * 45 + 1];
    for (size_t line = 0; line < 16; line++)
        stpcpy(text + 45 * line, "the quick brown fox jumps over the lazy dog.\n");
    put_text("text.txt", "%s", text);
    stagecoach_json(TRAIN "--steps 300 --lr 1e-2 --warmup-steps 20 --dropout 0 --out run");
    const char *greedy = "generate --model run/model --prompt quick --max-new-tokens 34";
    const char *rest = " brown fox jumps over the lazy dog";
    for (int pp = 1; pp <= 3; pp += 2) {
        json_t *result = stagecoach_json("%s --temperature 0 --pp %d", greedy, pp);
        cr_expect_str_eq(STRING_AT(result, "text"), rest);
        cr_expect_eq(json_array_size(value_at(result, "ids")), 34);
        cr_expect_eq(NUMBER_AT(result, "ids.1"), 'b');
    }
    cr_expect_str_eq(STRING_AT(stagecoach_json("%s --temperature 9 --top-k 1", greedy), "text"),
                     rest);
    cr_expect_str_eq(STRING_AT(stagecoach_json("%s --temperature 9 --top-p 1e-9", greedy), "text"),
                     rest);
    cr_expect_str_eq(stagecoach("%s --temperature 0", greedy).out,
                     "quick brown fox jumps over the lazy dog\n");
}

Test(generate, samples_follow_the_seed_and_not_the_layout) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    const char *sample = "generate --model run/model --max-new-tokens 20";
    json_t *first = stagecoach_json("%s --seed 1 --pp 1", sample);
    cr_expect(json_equal(first, stagecoach_json("%s --seed 1 --pp 4 --threads 2", sample)));
    cr_expect_not(json_equal(first, stagecoach_json("%s --seed 2 --pp 1", sample)));
}

Test(generate, gives_only_bytes_and_valid_json_from_a_wider_untrained_model) {
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 2000, \"n_positions\": 40, "
                            "\"n_embd\": 8, \"n_head\": 1, \"n_layer\": 1}");
    stagecoach_json(TRAIN "--steps 1 --out run");
    json_t *result = stagecoach_json("generate --model run/model --max-new-tokens 200");
    for (int index = 0; index < 200; index++)
        cr_expect_lt(NUMBER_AT(result, "ids.%d", index), 256);
    const json_t *text = value_at(result, "text");
    cr_expect(memmem(json_string_value(text), json_string_length(text), "\xef\xbf\xbd", 3));

    // Streaming holds back half a character, and so gives the same text.
    size_t size = 0;
    cr_expect_eq(stagecoach("generate --model run/model --max-new-tokens 200").status, 0);
    const char *streamed = contents_of(".stdout", &size);
    cr_assert_eq(size, json_string_length(text) + 1);
    cr_expect_arr_eq(streamed, json_string_value(text), size - 1);

    cr_assert(!remove("run/model/tokenizer.json") && !remove("run/model/tokenizer_config.json"));
    must_fail(stagecoach("generate --model run/model"), 2, "what its 2000 tokens are");
}

Test(generate, warns_when_the_start_of_the_prompt_is_out_of_sight) {
    outcome ended =
        stagecoach("generate --model config.json --prompt 12345 --seq-len 4 --max-new-tokens 0");
    cr_expect_str_eq(ended.out, "12345\n");
    cr_expect(strstr(ended.err, "sees only the last 4"));
}

Test(generate, stops_at_the_tokens_that_the_models_files_name) {
    put_toy_bpe("bpe");
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 260, \"n_positions\": 16, "
                            "\"n_embd\": 8, \"n_head\": 1, \"n_layer\": 1}");
    stagecoach_json(TRAIN "--tokenizer bpe --steps 1 --out run");
    const char *sample = "generate --model run/model --max-new-tokens 8";
    json_t *whole = stagecoach_json("%s", sample);
    cr_assert(json_is_false(value_at(whole, "ended")));
    int third = (int)NUMBER_AT(whole, "ids.2"), fifth = (int)NUMBER_AT(whole, "ids.4");

    put_text("run/model/generation_config.json", "{\"eos_token_id\": %d}", fifth);
    cr_expect_eq(json_array_size(value_at(stagecoach_json("%s", sample), "ids")), 5);
    put_text("run/model/generation_config.json", "\ufeff{\"eos_token_id\": [%d, %d]}", fifth,
             third);
    cr_expect_eq(json_array_size(value_at(stagecoach_json("%s", sample), "ids")), 3);
    put_text("run/model/generation_config.json", "{\"eos_token_id\": ");
    must_fail(stagecoach("%s", sample), 2, "generation_config.json is not valid JSON");
}

Test(generate, replies_as_the_chats_that_it_learned_and_ends_its_turn) {
    put_toy_bpe("bpe");
    put_text("config.json", "{\"model_type\": \"llama\", \"vocab_size\": 260, \"hidden_size\": 16, "
                            "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
                            "\"intermediate_size\": 32, \"max_position_embeddings\": 40}");
    put_text("chat.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"ping\"}, "
                           "{\"role\": \"assistant\", \"content\": \"pöng\"}]}");
    stagecoach_json("train --model config.json --tokenizer bpe --chat-template chatml --data "
                    "chat.jsonl --batch-size 1 --steps 80 --lr 2e-2 --out run");
    const char *ask = "generate --model run/model --chat --prompt ping --temperature 0";
    cr_expect_str_eq(stagecoach("%s --pp 1", ask).out, "pöng\n");
    json_t *reply = stagecoach_json("%s --pp 2 --dp 2 --shard full", ask);
    cr_expect_str_eq(STRING_AT(reply, "text"), "pöng");
    cr_expect_eq(NUMBER_AT(reply, "ids.5"), TOY_TURN_END);
    cr_expect(json_is_true(value_at(reply, "ended")));

    must_fail(stagecoach("generate --model run/model --chat"), 2, "add --prompt");
    must_fail(stagecoach("generate --model run/model --system a"), 2, "add --chat");
}

Test(generate, ends_its_turn_where_the_tokenizer_spells_that_with_several_tokens) {
    put_text("config.json", "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 16, "
                            "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
                            "\"intermediate_size\": 32, \"max_position_embeddings\": 80}");
    put_text("chat.jsonl",
             "{\"prompt\": \"<|im_start|>user\\nping<|im_end|>\\n<|im_start|>assistant\\n\", "
             "\"completion\": \"a<<|im_end|>\"}");
    stc_tokenizer *bytes = NULL;
    stc_chat *chat = NULL;
    must_succeed(stc_tokenizer_open("bytes", &bytes));
    must_succeed(stc_chat_create(bytes, &(stc_chat_options){.template_name = "chatml"}, &chat));
    must_succeed(stc_tokenizer_save(bytes, "."));
    must_succeed(stc_chat_save(chat, "."));
    stc_chat_destroy(chat);
    stc_tokenizer_destroy(bytes);
    stagecoach_json("train --model config.json --tokenizer . --data chat.jsonl "
                    "--batch-size 1 --steps 120 --lr 2e-2 --pp 1 --out run");
    const char *ask = "generate --model run/model --chat --prompt ping --temperature 0";
    cr_expect_str_eq(stagecoach("%s --pp 2", ask).out, "a<\n");
    json_t *reply = stagecoach_json("%s", ask);
    cr_expect_str_eq(STRING_AT(reply, "text"), "a<");
    cr_expect_eq(json_array_size(value_at(reply, "ids")), strlen("a<<|im_end|>"));
    cr_expect(json_is_true(value_at(reply, "ended")));
    cr_expect_str_eq(stagecoach("%s --max-new-tokens 5", ask).out, "a<<|i\n");
}
