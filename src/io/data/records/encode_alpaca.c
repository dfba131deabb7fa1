// Alpaca's "instruction", "input" and "output", with LLaMA-Factory's "system" and "history". Under
// a chat template they are a chat, and otherwise they get Alpaca's headings. Its opening sentence
// is no part of the data, and would fill the rows of a small model.
#include "io/data/records/encoders.h"

typedef struct task {
    json_t *instruction, *input, *output; // strings; the input may be NULL
} task;

// The other names are Dolly's.
static stc_status read_task(stc_members *members, task *out_task) {
    const char *input = stc_member_choose(members, (const char *const[]){"input", "context", NULL});
    const char *output =
        stc_member_choose(members, (const char *const[]){"output", "response", NULL});
    STC_TRY(stc_member_string(members, "instruction", &out_task->instruction));
    if (!stc_value_is_empty(stc_member_peek(members, input)))
        STC_TRY(stc_member_string(members, input, &out_task->input));
    return stc_member_string(members, output, &out_task->output);
}

// For json_pack's "%".
#define SIZED(string) (string) ? json_string_value(string) : "", json_string_length(string)

// ---- As a chat ----

// Takes `question`.
static stc_status add_round(json_t *turns, json_t *question, json_t *answer) {
    bool failed =
        json_array_append_new(turns, json_pack("{ss so}", "role", "user", "content", question)) ||
        json_array_append_new(turns, json_pack("{ss sO}", "role", "assistant", "content", answer));
    return failed ? stc_out_of_memory() : STC_OK;
}

static stc_status add_history(stc_members *members, json_t *turns) {
    json_t *history = NULL;
    if (!stc_value_is_empty(stc_member_peek(members, "history")))
        STC_TRY(stc_member_array(members, "history", &history));
    for (size_t at = 0; at < json_array_size(history); at++) {
        const json_t *pair = json_array_get(history, at);
        json_t *question = json_array_get(pair, 0), *answer = json_array_get(pair, 1);
        STC_REQUIRE(json_array_size(pair) == 2 && json_is_string(question) &&
                        json_is_string(answer),
                    "\"history\"[%zu] must be two strings, as [\"question\", \"answer\"]", at);
        STC_TRY(add_round(turns, json_incref(question), answer));
    }
    return STC_OK;
}

static stc_status encode_as_chat(const stc_record_rules *rules, stc_members *members, task t,
                                 json_t *turns, stc_encoded_record *record) {
    STC_TRY(add_history(members, turns));
    const char *between = t.input && json_string_length(t.instruction) ? "\n" : "";
    STC_TRY(add_round(turns, json_pack("s%++%", SIZED(t.instruction), between, SIZED(t.input)),
                      t.output));
    return stc_encode_turns(rules, members, (stc_turns){0}, (stc_turns){"instruction", turns},
                            record);
}

// ---- As a prompt ----

static stc_status encode_as_prompt(const stc_dataset_options *options, stc_members *members, task t,
                                   stc_encoded_record *record) {
    static const char *const keys[] = {"history", "tools", "chat_template_kwargs"};
    for (int index = 0; index < STC_COUNT(keys); index++)
        STC_REQUIRE(stc_value_is_empty(stc_member_peek(members, keys[index])),
                    "it has \"%s\", which needs a chat template, and the tokenizer has none; "
                    "choose one with --chat-template chatml, llama3 or FILE",
                    keys[index]);
    json_t *system = NULL;
    STC_TRY(stc_take_system_prompt(members, &system));
    const char *gap = system ? "\n\n" : "";
    json_t *prompt =
        json_pack("s%+++%++%+", SIZED(system), gap, "### Instruction:\n", SIZED(t.instruction),
                  t.input ? "\n\n### Input:\n" : "", SIZED(t.input), "\n\n### Response:\n");
    stc_status status =
        prompt ? stc_encode_pair(options, prompt, t.output, record) : stc_out_of_memory();
    json_decref(prompt);
    return status;
}

stc_status stc_encode_alpaca(const stc_record_rules *rules, stc_members *members,
                             stc_encoded_record *record) {
    task t = {0};
    STC_TRY(read_task(members, &t));
    if (!rules->has_template)
        return encode_as_prompt(rules->options, members, t, record);
    json_t *turns = json_array();
    stc_status status =
        turns ? encode_as_chat(rules, members, t, turns, record) : stc_out_of_memory();
    json_decref(turns);
    return status;
}
