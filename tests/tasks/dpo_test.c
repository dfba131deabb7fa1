// How pairs become rows, and how a program scores and trains on them.
#include "io/data/formats/toy_formats.h"

#include <math.h>

DATA_SUITE(dpo);

static stc_dataset_options pair_options(void) {
    return formatted(stc_find_task("dpo")->format);
}

static const char *row_of(const char *record, int64_t row_length) {
    stc_dataset_options options = pair_options();
    options.row_length = row_length;
    return spelled_rows("a.jsonl", record, options);
}

// "a" is 97, "th" is the one token 256, and 257 ends a text.
Test(dpo, both_replies_are_scored_from_where_either_parts_from_the_prompt) {
    cr_expect_str_eq(row_of("{'prompt': 'aat', 'chosen': 'h', 'rejected': 'b'}", 0),
                     "input_ids 97 97 256 97 97 116 98; targets _ 256 257 _ 116 98 257; "
                     "sides 0 0 0 1 1 1 1; pairs 0; reference_scores 0; lengths 7; "
                     "positions 0 1 2 0 1 2 3");
}

Test(dpo, an_implicit_prompt_is_what_the_replies_share_but_for_a_space_or_half_a_character) {
    static const char *const cases[][2] = {
        {"{'chosen': 'ab c', 'rejected': 'ab d'}",
         "{'prompt': 'ab', 'chosen': ' c', 'rejected': ' d'}"},
        {"{'chosen': 'abé', 'rejected': 'abè'}",
         "{'prompt': 'ab', 'chosen': 'é', 'rejected': 'è'}"},
        {"{'chosen': 'abé', 'rejected': 'abéd'}",
         "{'prompt': 'ab', 'chosen': 'é', 'rejected': 'éd'}"},
        {"{'chosen': '', 'rejected': 'b'}", "{'prompt': '', 'chosen': '', 'rejected': 'b'}"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++)
        cr_expect_str_eq(row_of(cases[i][0], 0), row_of(cases[i][1], 0));
}

#define USER "{'role': 'user', 'content': 'q'}"
#define GOOD "{'role': 'assistant', 'content': 'a'}"
#define BAD "{'role': 'assistant', 'content': 'b'}"

Test(dpo, whole_chats_need_no_prompt_and_may_repeat_it_as_a_text) {
    const char *row =
        row_of("{'prompt': [" USER "], 'chosen': [" GOOD "], 'rejected': [" BAD "]}", 0);
    cr_expect(strstr(row, "_ 97 259 10 _") && strstr(row, "_ 98 259 10;"), "%s", row);
    cr_expect_str_eq(row_of("{'prompt': 'q', 'chosen': [" USER ", " GOOD "], 'rejected': [" USER
                            ", " BAD "]}",
                            0),
                     row);
}

Test(dpo, each_side_is_cut_alone_and_a_pair_with_no_reply_left_does_not_count) {
    cr_expect_str_eq(row_of("{'prompt': 'aa', 'chosen': 'bcde', 'rejected': ''}\n"
                            "{'prompt': 'aaaa', 'chosen': 'b', 'rejected': 'c'}\n"
                            "{'prompt': 'a', 'chosen': '', 'rejected': '', 'weight': 0}",
                            3),
                     "input_ids 97 97 98 97 97 0, 97 97 97 97 97 97, 97 97 0 0 0 0; "
                     "targets _ 98 99 _ 257 _, _ _ _ _ _ _, _ _ _ _ _ _; "
                     "sides 0 0 0 1 1 0, 0 0 0 1 1 1, 0 1 0 0 0 0; pairs 0, _, _; "
                     "reference_scores 0, 0, 0; lengths 5, 6, 2; "
                     "positions 0 1 2 0 1 0, 0 1 2 0 1 2, 0 0 0 0 0 0");
}

Test(dpo, a_record_that_is_no_pair_is_refused_with_its_line) {
    static const char *const cases[][2] = {
        {"{'prompt': 'a', 'chosen': 'b'}", "needs \"chosen\" with \"rejected\""},
        {"{'chosen': 'b', 'rejected': 3}", "\"rejected\""},
        {"{'prompt': 7, 'chosen': 'b', 'rejected': 'c'}", "\"prompt\""},
        {"{'chosen': 'b', 'rejected': [" BAD "]}", "one of \"chosen\" and \"rejected\" is a text"},
        {"{'prompt': [" USER "], 'chosen': 'b', 'rejected': 'c'}", "one of \"prompt\" and"},
        {"{'prompt': 'q', 'chosen': [" GOOD "], 'rejected': [" BAD "]}", "have no prompt"},
        {"{'prompt': [" USER "], 'chosen': [], 'rejected': [" BAD "]}", "\"chosen\""},
        {"{'prompt': [" USER "], 'chosen': [" GOOD "], 'rejected': [{'role': 'assistant', "
         "'content': 'b', 'weight': 0}]}",
         "a turn of \"rejected\" asks not to be scored"},
        {"{'question': 'q', 'chosen': 'b', 'rejected': 'c'}", "\"question\" and no \"prompt\""},
        {"{'chosen': 'b', 'rejected': 'c', 'system': 's'}", "it has \"system\""},
        {"{'chosen': 'b', 'rejected': 'c', 'tools': [1]}", "it has \"tools\""},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        char records[512];
        snprintf(records, sizeof records, "{'chosen': 'a', 'rejected': 'b'}\n%s\n", cases[i][0]);
        put_json("a.jsonl", records);
        must_refuse(try_to_open("a.jsonl", pair_options()), "a.jsonl, line 2");
        must_refuse(try_to_open("a.jsonl", pair_options()), cases[i][1]);
    }
}

// ---- Scoring and training ----

#define PAIRS                                                                                      \
    "{'prompt': 'ab', 'chosen': 'cdefghijklmno', 'rejected': 'zyxwvutsr'}\n"                       \
    "{'prompt': 'q', 'chosen': 'r', 'rejected': 'st'}\n"                                           \
    "{'prompt': 'mn', 'chosen': 'opq', 'rejected': 'a'}\n"

typedef struct session {
    stc_language_model model;
    stc_dataset *data;
    stc_reference *reference;
    stc_trainer *trainer;
} session;

// A pair is longer than the model's positions, and the config has dropout.
static session start(const char *task, const char *records) {
    put_json("config.json", "{'model_type': 'gpt2', 'vocab_size': 260, 'n_positions': 16, "
                            "'n_embd': 16, 'n_head': 2, 'n_layer': 1, 'initializer_range': 0.3}");
    put_json("a.jsonl", records);
    stc_language_model_options options = {.task = stc_find_task(task)};
    stc_dataset_options reading = formatted(options.task->format);
    session s = {.data = must_open("a.jsonl", reading)};
    must_succeed(stc_language_model_open("config.json", &options, &s.model));
    stc_trainer_options training = {
        .threads = 1, .optimizer = stc_sgd(0.01), .row_lengths = STC_LENGTHS};
    must_succeed(
        stc_trainer_create(s.model.model, stc_dataset_example(s.data, 1), &training, &s.trainer));
    if (stc_needs_reference(reading.format))
        must_succeed(stc_reference_create(s.data, &s.reference));
    return s;
}

static void end(session *s) {
    stc_trainer_destroy(s->trainer);
    stc_reference_destroy(s->reference);
    stc_language_model_close(&s->model);
}

static stc_status score(session *s, int64_t batches) {
    stc_scoring scoring = {.batch_rows = 1, .batches = batches};
    return stc_reference_score(s->reference, s->trainer, &scoring, &(bool){false});
}

static float score_of(session *s, int64_t row) {
    return *(const float *)batch_of(s->data, row, 1).tensors[4].data;
}

Test(dpo, a_score_is_the_difference_of_the_two_replies_losses_under_the_causal_task) {
    session causal = start("causal", "{'prompt': 'ab', 'completion': 'cdefghijklmno'}\n"
                                     "{'prompt': 'ab', 'completion': 'zyxwvutsr'}\n");
    double losses[2];
    for (int side = 0; side < 2; side++) {
        stc_result result;
        must_succeed(stc_trainer_evaluate(causal.trainer, batch_of(causal.data, side, 1), &result));
        losses[side] = result.terms[0].sum;
    }
    end(&causal);
    session s = start("dpo", PAIRS);
    must_succeed(score(&s, 0));
    cr_expect_float_eq(score_of(&s, 0), losses[1] - losses[0], 1e-6 * (losses[0] + losses[1]));
    end(&s);
}

Test(dpo, only_the_starting_weights_give_scores_and_no_row_is_trained_without_one) {
    session s = start("dpo", PAIRS);
    stc_batch batch;
    must_refuse(stc_dataset_batch(s.data, 0, 1, &batch), "has no 'reference_scores' yet");
    must_succeed(score(&s, 2));
    stc_result result;
    must_succeed(stc_trainer_step(s.trainer, batch_of(s.data, 1, 1), &result));
    cr_expect_float_eq(result.loss, log(2), 1e-7);
    cr_expect(result.metrics[0].sum == 0 && result.metrics[1].sum == 0);
    must_succeed(stc_trainer_step(s.trainer, batch_of(s.data, 1, 1), &result));
    cr_expect(result.metrics[0].sum > 0 && result.metrics[1].sum == 1);
    cr_expect_float_eq(result.loss, log1p(exp(-result.metrics[0].sum)), 1e-6);

    must_refuse(stc_dataset_batch(s.data, 2, 1, &batch), "has no 'reference_scores' yet");
    must_succeed(score(&s, 2));
    must_refuse(score(&s, 3), "this trainer has the weights of step 2");
    end(&s);
}

static void stop(void *requests, int64_t done, int64_t total) {
    cr_expect(done == 1 && total == 3);
    stc_request_stop(requests, 1);
}

Test(dpo, scores_outlast_an_interruption_and_are_read_back_only_for_the_same_data) {
    session s = start("dpo", PAIRS);
    stc_requests requests = {0};
    stc_scoring scoring = {1, .requests = &requests, .progress = stop, .context = &requests};
    bool interrupted = false;
    must_succeed(stc_reference_score(s.reference, s.trainer, &scoring, &interrupted));
    cr_expect(interrupted && stc_reference_missing(s.reference, &scoring) == 2);
    float first = score_of(&s, 0);
    must_succeed(stc_reference_write(s.reference, "scores"));
    end(&s);

    s = start("dpo", PAIRS);
    must_succeed(stc_reference_read(s.reference, "absent"));
    must_succeed(stc_reference_read(s.reference, "scores"));
    cr_expect(stc_reference_missing(s.reference, &scoring) == 2 && score_of(&s, 0) == first);
    end(&s);

    char other[] = PAIRS;
    *strchr(other, 'z') = 'y';
    s = start("dpo", other);
    must_succeed(stc_reference_read(s.reference, "scores"));
    cr_expect_eq(stc_reference_missing(s.reference, &scoring), 3);
    end(&s);
}
