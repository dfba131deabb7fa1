// The two ways in which activations get their addresses.
#include "support/expect.h"

#include "graph/arena.h"
#include "program/allocation/best_fit.h"
#include "program/allocation/size_classes.h"

// Several times as many as best fit holds at a time.
enum { BUFFERS = 9000, LONGEST_LIFE = 20 };

static stc_lifetime buffers[BUFFERS];

static void draw_buffers(uint64_t seed) {
    for (uint32_t i = 0; i < BUFFERS; i++) {
        uint32_t bits = stc_random_bits(seed, i), kinds = 3 + i / 2000; // larger ones come late
        buffers[i] = (stc_lifetime){(int64_t)(bits % kinds) * 100, (int)i / 2,
                                    (int)(i / 2 + (bits >> 8) % LONGEST_LIFE), 0};
    }
    buffers[seed].last = (int)seed * 1000 + LONGEST_LIFE;
}

static void expect_no_clash(int64_t total) {
    for (const stc_lifetime *a = buffers; a < buffers + BUFFERS; a++) {
        bool sound = a->offset % 64 == 0 && a->offset + a->bytes <= total;
        for (const stc_lifetime *b = a + 1; b < buffers + BUFFERS && b->first <= a->last; b++)
            sound &= a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset;
        if (!sound)
            cr_assert_fail("buffer %d is misplaced", (int)(a - buffers));
    }
}

// The buffers that have begun and not ended.
typedef STC_LIST(int) living;

static int take_ended(living *alive, int now) {
    for (int i = 0; i < alive->count; i++) {
        int found = alive->items[i];
        if (buffers[found].last < now) {
            alive->items[i] = alive->items[--alive->count];
            return found;
        }
    }
    return -1;
}

static int64_t place_by_best_fit(void) {
    stc_heap heap = {0};
    stc_best_fit arena;
    living alive = {0};
    EXPECT_OK(stc_best_fit_start(&arena, &heap, BUFFERS));
    for (int i = 0; i <= BUFFERS; i++) {
        for (int j; (j = take_ended(&alive, i < BUFFERS ? buffers[i].first : INT32_MAX)) >= 0;)
            stc_best_fit_end(&arena, j, buffers[j].last);
        if (i < BUFFERS && STC_PUSH(&heap, &alive, i))
            stc_best_fit_begin(&arena, buffers[i].bytes, buffers[i].first);
    }
    EXPECT_OK(stc_best_fit_finish(&arena));
    for (int i = 0; i < BUFFERS; i++)
        buffers[i].offset = stc_best_fit_offset(&arena, i);
    stc_heap_clear(&heap);
    return arena.bytes;
}

static int64_t place_by_size(int sorting_period) {
    stc_heap heap = {0};
    stc_size_classes arena = {.heap = &heap};
    living alive = {0};
    for (int i = 0; i < BUFFERS; i++) {
        for (int j; (j = take_ended(&alive, buffers[i].first)) >= 0;)
            stc_size_classes_free(&arena, buffers[j].offset, buffers[j].bytes);
        if (i % sorting_period == 0)
            stc_size_classes_sort(&arena);
        buffers[i].offset = stc_size_classes_take(&arena, buffers[i].bytes);
        STC_PUSH(&heap, &alive, i);
    }
    EXPECT_OK(stc_heap_status(&heap));
    stc_heap_clear(&heap);
    return arena.bytes;
}

Test(allocation, buffers_alive_at_one_time_never_overlap) {
    for (uint64_t seed = 0; seed < 5; seed++) {
        draw_buffers(seed);
        expect_no_clash(place_by_best_fit());
        expect_no_clash(place_by_size(1));
        expect_no_clash(place_by_size(7));
    }
}

Test(allocation, a_chain_needs_room_for_two) {
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = (stc_lifetime){.bytes = 1024, .first = i, .last = i + 1};
    cr_assert_eq(place_by_size(5), 2048);
    cr_assert_eq(place_by_best_fit(), 2048);
}

Test(allocation, best_fit_needs_no_more_slots_for_many_sizes_than_are_alive_at_once) {
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = (stc_lifetime){(int64_t)64 * (1 + i % 50), i, i + 1, 0};
    int64_t total = place_by_best_fit();
    expect_no_clash(total);
    cr_assert_eq(total, 64L * (50 + 49));
}

// Ten buffers begin in turn and end in a scrambled order, again and again.
Test(allocation, a_repeated_pattern_repeats_its_addresses_if_the_vacancies_are_sorted) {
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = (stc_lifetime){64, i / 10 * 20 + i % 10, i / 10 * 20 + 10 + i * 3 % 10, 0};
    cr_assert_eq(place_by_size(10), 640);
    for (int i = 0; i < BUFFERS; i++)
        if (buffers[i].offset != 64L * (i % 10))
            cr_assert_fail("buffer %d has moved", i);
}

Test(allocation, until_they_are_the_last_to_be_freed_is_taken) {
    stc_heap heap = {0};
    stc_size_classes arena = {.heap = &heap};
    for (int64_t i = 0; i < 3; i++)
        cr_assert_eq(stc_size_classes_take(&arena, 64), 64 * i);
    stc_size_classes_free(&arena, 64, 64);
    stc_size_classes_free(&arena, 0, 64);
    stc_size_classes_sort(&arena);
    stc_size_classes_free(&arena, 128, 64);
    cr_assert_eq(stc_size_classes_take(&arena, 64), 128);
    cr_assert_eq(stc_size_classes_take(&arena, 64), 0);
    stc_heap_clear(&heap);
}
