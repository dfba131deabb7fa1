// The verifier catches each kind of damage that is done on purpose to a sound program.
#include "support/lowered.h"

#include "program/verify.h"

static lowered *sound;
static stc_rank_program *first;  // rank 0
static stc_rank_program *second; // rank 1

static void make_program(void) {
    sound = lower_net(transformer(STC_F32, 1), token_batch(4, 4, 1),
                      (stc_placement_options){.scheduler = stc_scheduler_find("1f1b"),
                                              .ranks = 2,
                                              .recompute = STC_RECOMPUTE_NEVER});
    first = &sound->program.ranks[0];
    second = &sound->program.ranks[1];
    EXPECT_OK(stc_program_verify(&sound->program));
}

static void clear_program(void) {
    lowered_clear(sound);
}

TestSuite(verify, .init = make_program, .fini = clear_program);

static stc_instruction *find(const stc_rank_program *own, stc_opcode opcode, int skipped) {
    int at = find_instruction(own, opcode, 0);
    while (skipped--)
        at = find_instruction(own, opcode, at + 1);
    return &own->instructions.items[at];
}

static stc_buffer_slice *slice_of(const stc_rank_program *own, const stc_instruction *instruction) {
    return &own->arguments.items[instruction->first_argument];
}

static void erase(stc_instruction *instruction) {
    *instruction = (stc_instruction){.opcode = STC_DO_BEGIN};
}

static void expect_fault(const char *words) {
    EXPECT_ERROR(stc_program_verify(&sound->program), STC_FAILED, words);
}

// A transport with a queue for each direction would let this through.
Test(verify, two_ranks_that_both_send_first_are_a_deadlock) {
    stc_instruction *receive = find(second, STC_DO_RECEIVE, 1);
    stc_instruction *send = find(second, STC_DO_SEND, 0);
    cr_assert_lt(receive, send);
    receive->opcode = STC_DO_SEND;
    send->opcode = STC_DO_RECEIVE;
    expect_fault("a deadlock");
}

Test(verify, a_receive_that_meets_another_micro_batch) {
    find(second, STC_DO_RECEIVE, 0)->micro_batch = 1;
    expect_fault("meets a transfer of something else");
}

Test(verify, a_read_that_does_not_wait_for_its_receive) {
    erase(find(second, STC_DO_WAIT, 0));
    expect_fault("touches memory that a transfer is still using");
}

Test(verify, a_buffer_that_is_reused_while_it_is_being_sent) {
    int64_t sent = slice_of(first, find(first, STC_DO_SEND, 0))->offset;
    slice_of(first, find(first, STC_DO_H2D, 1))->offset = sent;
    expect_fault("touches memory that a transfer is still using");
}

Test(verify, a_buffer_that_is_reused_before_its_last_read) {
    int64_t saved = slice_of(first, find(first, STC_DO_H2D, 0))->offset;
    int buffer = slice_of(first, find(first, STC_DO_H2D, 1))->allocation;
    for (int i = 0; i < first->arguments.count; i++)
        if (first->arguments.items[i].allocation == buffer)
            first->arguments.items[i].offset = saved;
    expect_fault("unwritten or overwritten");
}

Test(verify, a_part_of_a_buffer_may_be_reused_once_only_the_rest_is_read) {
    enum { HALF = 64 };
    stc_buffer_slice slices[] = {
        {.space = STC_SPACE_ACTIVATIONS,
         .bytes = 2 * (int64_t)HALF,
         .allocation = 1,
         .writes = true},
        {.space = STC_SPACE_ACTIVATIONS,
         .offset = HALF / 2,
         .bytes = HALF / 2,
         .allocation = 2,
         .writes = true},
        {.space = STC_SPACE_ACTIVATIONS, .bytes = HALF / 2, .allocation = 1},
        {.space = STC_SPACE_ACTIVATIONS, .offset = HALF, .bytes = HALF, .allocation = 1},
    };
    stc_instruction instructions[STC_COUNT(slices)];
    for (int i = 0; i < STC_COUNT(slices); i++)
        instructions[i] =
            (stc_instruction){.opcode = STC_DO_RUN, .first_argument = i, .argument_count = 1};
    stc_rank_program rank = {.instructions = {.items = instructions, .count = STC_COUNT(slices)},
                             .arguments = {.items = slices, .count = STC_COUNT(slices)},
                             .needs.bytes[STC_SPACE_ACTIVATIONS] = slices[0].bytes};
    stc_program program = {.rank_count = 1, .ranks = &rank};
    EXPECT_OK(stc_program_verify(&program));
    slices[2].bytes++;
    EXPECT_ERROR(stc_program_verify(&program), STC_FAILED, "instruction 2 of rank 0");
    slices[2].bytes--;
    slices[3].offset--;
    EXPECT_ERROR(stc_program_verify(&program), STC_FAILED, "instruction 3 of rank 0");
}

Test(verify, a_forward_that_is_left_out) {
    erase(find(second, STC_DO_RUN, 0));
    expect_fault("unwritten or overwritten");
}

Test(verify, a_send_that_is_never_waited_for) {
    erase(&second->instructions.items[second->instructions.count - 1]);
    expect_fault("is never waited for");
}

Test(verify, an_argument_beyond_the_ranks_memory) {
    second->needs.bytes[STC_SPACE_ACTIVATIONS] /= 2;
    expect_fault("reaches outside");
}
