// `generate --prompts`, against the same prompts one at a time.
#include "cli/command.h"
#include "io/data/toy_tokenizers.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

COMMAND_SUITE(prompts);

static json_t *results_of(outcome ended) {
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    put_text("results.jsonl", "%s", ended.out);
    return json_lines_in_file("results.jsonl");
}

static void expect_as_alone(const json_t *results, int index, const json_t *alone) {
    static const char *const keys[] = {"text", "ids", "ended"};
    for (int key = 0; key < STC_COUNT(keys); key++)
        cr_expect(json_equal(value_at(results, "%d.%s", index, keys[key]),
                             value_at(alone, "%s", keys[key])),
                  "%s of prompt %d", keys[key], index);
}

// The longest is past the model's 16 positions, and every text outgrows them at another time.
static const char *const words[] = {"qui", "the_quick_brown_fox_jumps", "z", "fox", "over_the"};

Test(prompts, each_is_continued_as_it_is_alone_in_any_batch_and_layout) {
    stagecoach_json(TRAIN "--steps 60 --lr 1e-2 --out run");
    put_text("a.txt", "%s\n%s\n\n%s\n  \n%s\n%s", words[0], words[1], words[2], words[3], words[4]);
    const char *greedy = "generate --model run/model --temperature 0 --max-new-tokens 24";
    outcome whole = stagecoach("%s --prompts a.txt", greedy);
    cr_expect(strstr(whole.err, "1 long prompt of up to 25 tokens"), "%s", whole.err);
    json_t *results = results_of(whole);
    cr_assert_eq(json_array_size(results), STC_COUNT(words));
    for (int index = 0; index < STC_COUNT(words); index++) {
        cr_expect_str_eq(STRING_AT(results, "%d.prompt", index), words[index]);
        expect_as_alone(results, index, stagecoach_json("%s --prompt %s", greedy, words[index]));
    }
    static const char *const others[] = {"--batch-size 2", "--batch-size 3 --pp 2",
                                         "--pp 2 --dp 2 --shard full", "--tp 2"};
    for (int index = 0; index < STC_COUNT(others); index++)
        cr_expect_str_eq(stagecoach("%s --prompts a.txt %s", greedy, others[index]).out, whole.out);
    cr_expect_str_eq(
        stagecoach("launch -n 2 -- stagecoach %s --prompts a.txt --batch-size 2", greedy).out,
        whole.out);
}

Test(prompts, one_that_is_repeated_has_draws_of_its_own_whatever_the_batch) {
    put_text("a.txt", "a\na\na\n");
    const char *sample = "generate --model config.json --max-new-tokens 12 --seed 3";
    outcome whole = stagecoach("%s --prompts a.txt", sample);
    cr_expect_str_eq(stagecoach("%s --prompts a.txt --batch-size 1", sample).out, whole.out);
    json_t *results = results_of(whole);
    expect_as_alone(results, 0, stagecoach_json("%s --prompt a", sample));
    cr_expect_not(json_equal(value_at(results, "0.ids"), value_at(results, "1.ids")) ||
                  json_equal(value_at(results, "1.ids"), value_at(results, "2.ids")));
}

Test(prompts, every_kind_of_file_gives_the_same) {
    put_text("a.txt", "a, b\né\n");
    put_text("windows.txt", "\ufeffa, b\r\né\r\n\r\n");
    put_text("a.jsonl", "{\"prompt\": \"a, b\", \"completion\": \"c\"}\n{\"text\": \"é\"}");
    put_text("a.csv", "id,Prompt\n1,\"a, b\"\n2,é\n");
    put_text("b.tsv", "question\tanswer\na, b\t1\né\t2\n");
    const char *line = "generate --model config.json --max-new-tokens 4 --prompts";
    outcome plain = stagecoach("%s a.txt", line);
    cr_assert_eq(json_array_size(results_of(plain)), 2);
    static const char *const files[] = {"windows.txt", "a.jsonl", "a.csv",
                                        "b.tsv --columns prompt=question"};
    for (int index = 0; index < STC_COUNT(files); index++)
        cr_expect_str_eq(stagecoach("%s %s", line, files[index]).out, plain.out, "%s",
                         files[index]);
}

Test(prompts, held_out_chats_are_answered_without_their_last_reply) {
    put_toy_bpe("bpe");
    put_text("config.json", "{\"model_type\": \"llama\", \"vocab_size\": 260, \"hidden_size\": 16, "
                            "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
                            "\"intermediate_size\": 32, \"max_position_embeddings\": 40}");
    put_text("chats.jsonl",
             "{\"messages\": [{\"role\": \"user\", \"content\": \"ping\"}, "
             "{\"role\": \"assistant\", \"content\": \"pong\"}]}\n"
             "{\"system\": \"s\", \"conversations\": [{\"from\": \"human\", \"value\": \"ping\"}, "
             "{\"from\": \"gpt\", \"value\": \"no\"}]}\n");
    stagecoach_json("train --model config.json --tokenizer bpe --chat-template chatml --data "
                    "chats.jsonl --batch-size 2 --steps 150 --lr 2e-2 --out run");
    put_text("texts.jsonl", "{\"prompt\": \"ping\"}\n{\"prompt\": \"ping\", \"system\": \"s\"}");
    static const char *const options[] = {"chats.jsonl", "texts.jsonl --chat"};
    for (int index = 0; index < STC_COUNT(options); index++) {
        json_t *results = results_of(
            stagecoach("generate --model run/model --temperature 0 --prompts %s", options[index]));
        cr_expect_str_eq(STRING_AT(results, "0.text"), "pong");
        cr_expect_str_eq(STRING_AT(results, "1.text"), "no");
        cr_expect(json_is_true(value_at(results, "0.ended")) &&
                  json_is_true(value_at(results, "1.ended")));
    }
    put_text("mixed.jsonl", "{\"prompt\": \"a\"}\n%s", contents_of("chats.jsonl", NULL));
    must_fail(stagecoach("generate --model run/model --prompts mixed.jsonl"), 2,
              "line 2: \"messages\" is a list of turns");
    must_fail(stagecoach("generate --model run/model --prompts chats.jsonl --system a"), 2,
              "--system goes only with texts");
    must_fail(stagecoach("generate --model run/model --prompts texts.jsonl"), 2,
              "line 2: a system prompt has no place");
}

static void put_prompts(int count) {
    FILE *file = fopen("many.txt", "we");
    for (int line = 0; line < count; line++)
        fputs("a\n", file);
    fclose(file);
}

Test(prompts, a_signal_leaves_whole_batches) {
    const char *line = "generate --model config.json --prompts many.txt --threads 1 --batch-size 7 "
                       "--max-new-tokens 200";
    put_prompts(100000);
    pid_t process = stagecoach_start(line, NULL);
    for (int tries = 0; tries < 12000; tries++) {
        if (exists(".stdout") && *contents_of(".stdout", NULL))
            break;
        usleep(10000);
    }
    kill(process, SIGINT);
    outcome ended = stagecoach_wait(process);
    cr_expect_eq(ended.status, 128 + SIGINT, "%s", ended.err);
    int count = occurrences(ended.out, "\n");
    cr_assert(count && count % 7 == 0, "%d lines", count);
    put_prompts(count);
    cr_expect_str_eq(stagecoach("%s", line).out, ended.out);
}

Test(prompts, what_cannot_be_continued_is_refused_before_any_text) {
    put_text("a.txt", "a\n");
    put_text("two.txt", "a\nb\n");
    put_text("blank.txt", "\n \n");
    put_text("latin.txt", "a\n\xe9\n");
    put_text("other.jsonl", "{\"prompt\": \"a\"}\n{\"question\": \"b\"}");
    put_text("number.jsonl", "{\"prompt\": 1}");
    put_text("quoted.jsonl", "{\"prompt\": \"a\", \"messages\": \"[]\"}");
    static const char *const cases[][2] = {
        {"--prompts quoted.jsonl", "quoted.jsonl, line 1: \"messages\""},
        {"--prompts a.txt --prompt a", "exclude each other"},
        {"--batch-size 2", "add --prompts"},
        {"--prompts none.txt", "none.txt"},
        {"--prompts blank.txt", "blank.txt holds no prompt"},
        {"--prompts latin.txt", "latin.txt, line 2: it is not UTF-8"},
        {"--prompts other.jsonl", "other.jsonl, line 2"},
        {"--prompts number.jsonl", "number.jsonl, line 1: \"prompt\""},
        {"--prompts two.txt --memory-limit 20KiB", "A smaller --batch-size"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++)
        must_fail(stagecoach("generate --model config.json --seq-len 16 %s", cases[index][0]), 2,
                  cases[index][1]);
}
