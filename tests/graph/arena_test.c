#include "support/expect.h"

#include "graph/arena.h"

enum { BUFFERS = 200 };

static void expect_no_clash(const stc_lifetime *buffers, int64_t total) {
    for (const stc_lifetime *a = buffers; a < buffers + BUFFERS; a++) {
        bool sound = a->offset % 64 == 0 && a->offset + a->bytes <= total;
        for (const stc_lifetime *b = buffers; b < a; b++)
            sound &= a->last < b->first || b->last < a->first ||
                     a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset;
        if (!sound)
            cr_assert_fail("buffer %d is misplaced", (int)(a - buffers));
    }
}

Test(arena, buffers_alive_at_one_time_never_overlap) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        stc_lifetime buffers[BUFFERS];
        for (uint32_t i = 0; i < BUFFERS; i++) {
            uint32_t bits = stc_random_bits(seed, i);
            buffers[i] = (stc_lifetime){(int64_t)(bits % 7) * 100, (int)i / 2,
                                        (int)(i / 2 + (bits >> 8) % 20), 0};
        }
        int64_t total = 0;
        EXPECT_OK(stc_arena_pack(buffers, BUFFERS, &total));
        expect_no_clash(buffers, total);
    }
}

Test(arena, a_chain_needs_room_for_two) {
    stc_lifetime buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = (stc_lifetime){.bytes = 1024, .first = i, .last = i + 1};
    int64_t total = 0;
    EXPECT_OK(stc_arena_pack(buffers, BUFFERS, &total));
    cr_assert_eq(total, 2048);
}

Test(arena, packing_fits_small_buffers_where_a_large_one_was) {
    stc_lifetime buffers[] = {{1024, 0, 1, 0}, {512, 2, 3, 0}, {512, 2, 3, 0}};
    int64_t total = 0;
    EXPECT_OK(stc_arena_pack(buffers, STC_COUNT(buffers), &total));
    cr_assert_eq(total, 1024);
}
