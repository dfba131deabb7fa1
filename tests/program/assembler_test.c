// A cursor reads back just what the assembler was given, however little of it is stored.
#include "support/lowered.h"

#include <string.h>

enum { MOST_ACTIONS = 120, MOST_INSTRUCTIONS = 8 * MOST_ACTIONS, MOST_ARGUMENTS = 3 };

// The instruction is the same for the same `bits`, but for what counts up with the action.
static void add(unrolled *own, stc_opcode opcode, uint32_t bits, int action) {
    bool outside = bits % 7 == 0;
    int count = opcode == STC_DO_RUN ? (int)(bits >> 3 & 3U) : 0;
    own->instructions.items[own->instructions.count++] = (stc_instruction){
        .opcode = opcode,
        .stage = outside ? -1 : 1,
        .micro_batch = outside ? -1 : action + (int)(bits >> 5 & 3U),
        .span = bits >> 7 & 1U ? 3 * action + (int)(bits >> 8 & 7U) : -1,
        .first_argument = own->arguments.count,
        .argument_count = count,
    };
    for (int i = 0; i < count; i++, bits = stc_random_bits(bits, 0)) {
        stc_buffer_slice slice = {.offset = 64L * (bits >> 12 & 7U), .bytes = 64};
        if (bits >> 16 & 1U) {
            slice.space = STC_SPACE_ACTIVATIONS;
            slice.allocation = 1 + 2 * action + (int)(bits >> 17 & 7U);
            slice.offset += 1024L * (action % 2);
        } else if (bits >> 17 & 1U) {
            slice.space = STC_SPACE_STAGING;
            slice.offset += 512L * action;
        }
        own->arguments.items[own->arguments.count++] = slice;
    }
}

// Between `steady_from` and `steady_to`, the actions have a period.
static unrolled *draw_program(uint64_t seed, int actions, int steady_from, int steady_to) {
    unrolled *own = lasting(sizeof *own);
    own->instructions.items = lasting(MOST_INSTRUCTIONS * sizeof(stc_instruction));
    own->arguments.items = lasting(sizeof(stc_buffer_slice) * MOST_INSTRUCTIONS * MOST_ARGUMENTS);
    for (int action = 0; action < actions; action++) {
        bool steady = action >= steady_from && action < steady_to;
        uint64_t kind = stc_random_derive(seed, steady ? (uint64_t)action % (1 + seed % 5)
                                                       : 100 + (uint64_t)action);
        uint32_t count = stc_random_bits(kind, 0) % 8;
        for (uint32_t i = 0; i <= count; i++)
            add(own,
                i == 0   ? STC_DO_BEGIN
                : i == 4 ? STC_DO_END
                         : STC_DO_RUN,
                stc_random_bits(kind, 1 + i), action);
    }
    return own;
}

static stc_listing expect_read_back(const unrolled *given) {
    stc_rank_program rank = {0};
    stc_program program = {.rank_count = 1, .ranks = &rank};
    assemble(given, &program, 0);
    const unrolled *read = unroll(&program, 0);
    cr_assert(read->instructions.count == given->instructions.count &&
              read->arguments.count == given->arguments.count);
    cr_assert(!memcmp(read->instructions.items, given->instructions.items,
                      (size_t)given->instructions.count * sizeof(stc_instruction)));
    cr_assert(!memcmp(read->arguments.items, given->arguments.items,
                      (size_t)given->arguments.count * sizeof(stc_buffer_slice)));
    stc_listing listing = rank.listing;
    stc_program_clear(&program);
    return listing;
}

Test(assembler, any_instructions_are_read_back_as_they_were_given) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        int actions = (int)(stc_random_bits(seed, 0) % MOST_ACTIONS);
        expect_read_back(draw_program(seed, actions, (int)(stc_random_bits(seed, 1) % 40),
                                      (int)(stc_random_bits(seed, 2) % MOST_ACTIONS)));
    }
    expect_read_back(draw_program(0, 0, 0, 0));
}

Test(assembler, what_repeats_is_stored_once) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        stc_listing shorter = expect_read_back(draw_program(seed, 60, 3, 57));
        stc_listing longer =
            expect_read_back(draw_program(seed, MOST_ACTIONS, 3, MOST_ACTIONS - 3));
        cr_assert_gt(longer.repeats, shorter.repeats);
        cr_assert_lt(longer.sections.count, 60);
    }
}
