// The verifier catches each kind of damage that is done on purpose to a sound program.
#include "support/lowered.h"

#include "program/verify.h"

static lowered *sound;
static unrolled *first;  // rank 0
static unrolled *second; // rank 1

static void make_program(void) {
    sound = lower_net(transformer(STC_F32, 1), token_batch(64, 4, 1),
                      (stc_placement_options){.scheduler = stc_scheduler_find("1f1b"),
                                              .ranks = 2,
                                              .recompute = STC_RECOMPUTE_NEVER});
    first = unroll(&sound->program, 0);
    second = unroll(&sound->program, 1);
    EXPECT_OK(stc_program_verify(&sound->program, &(stc_memory_meter){0}));
}

static void clear_program(void) {
    lowered_clear(sound);
}

TestSuite(verify, .init = make_program, .fini = clear_program);

static stc_instruction *find(const unrolled *own, stc_opcode opcode, int skipped) {
    int at = find_instruction(own, opcode, 0);
    while (skipped--)
        at = find_instruction(own, opcode, at + 1);
    return &own->instructions.items[at];
}

static stc_buffer_slice *slice_of(const unrolled *own, const stc_instruction *instruction) {
    return &own->arguments.items[instruction->first_argument];
}

static void erase(stc_instruction *instruction) {
    *instruction = (stc_instruction){.opcode = STC_DO_BEGIN};
}

static void expect_fault(const char *words) {
    assemble(first, &sound->program, 0);
    assemble(second, &sound->program, 1);
    EXPECT_ERROR(stc_program_verify(&sound->program, &(stc_memory_meter){0}), STC_FAILED, words);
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
    *first = (unrolled){.instructions = {.items = instructions, .count = STC_COUNT(slices)},
                        .arguments = {.items = slices, .count = STC_COUNT(slices)}};
    *second = (unrolled){0};
    assemble(first, &sound->program, 0);
    assemble(second, &sound->program, 1);
    EXPECT_OK(stc_program_verify(&sound->program, &(stc_memory_meter){0}));
    slices[2].bytes++;
    expect_fault("instruction 2 of rank 0");
    slices[2].bytes--;
    slices[3].offset--;
    expect_fault("instruction 3 of rank 0");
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
    sound->program.ranks[1].needs.bytes[STC_SPACE_ACTIVATIONS] /= 2;
    expect_fault("reaches outside");
}

Test(verify, a_transfer_that_takes_the_handle_of_one_in_flight) {
    int send = find_instruction(first, STC_DO_SEND, 0);
    stc_instruction *next = &first->instructions.items[send + 1];
    while (next->opcode != STC_DO_SEND && next->opcode != STC_DO_RECEIVE)
        next++;
    next->handle = first->instructions.items[send].handle;
    expect_fault("takes a handle that is not free");
}

Test(verify, a_transfer_with_a_handle_that_the_executor_will_not_have) {
    sound->program.ranks[0].needs.transfers--;
    expect_fault("takes a handle that is not free");
}

Test(verify, a_fault_in_one_micro_batch_of_many_that_are_alike) {
    erase(find(first, STC_DO_H2D, 40));
    expect_fault("(stage 0, micro-batch 40) reads a buffer that is unwritten");
}

// It reads the listing as it is stored, and takes the loop no more on trust than the rest.
Test(verify, a_loop_that_runs_once_too_often_or_too_seldom) {
    int *repeats = &sound->program.ranks[1].listing.repeats;
    cr_assert_gt(*repeats, 0);
    --*repeats;
    EXPECT_ERROR(stc_program_verify(&sound->program, &(stc_memory_meter){0}), STC_FAILED,
                 "the program is unsound");
    *repeats += 2;
    EXPECT_ERROR(stc_program_verify(&sound->program, &(stc_memory_meter){0}), STC_FAILED,
                 "the program is unsound");
}

// The loop's first turn stays as it was, and its later ones each leave out a section.
Test(verify, a_fault_in_the_later_turns_of_a_loop_alone) {
    for (int rank = 0; rank < 2; rank++) {
        stc_listing *listing = &sound->program.ranks[rank].listing;
        cr_assert_gt(listing->repeats, 0);
        listing->loop_first++;
        EXPECT_ERROR(stc_program_verify(&sound->program, &(stc_memory_meter){0}), STC_FAILED,
                     "the program is unsound");
        listing->loop_first--;
    }
}
