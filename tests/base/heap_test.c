#include "support/expect.h"

#include "base/heap.h"

Test(heap, a_list_keeps_its_items_as_it_grows) {
    stc_heap heap = {0};
    STC_LIST(int) squares = {0};
    for (int i = 0; i < 100; i++)
        STC_PUSH(&heap, &squares, i * i);
    EXPECT_OK(stc_heap_status(&heap));
    cr_assert_eq(squares.count, 100);
    for (int i = 0; i < squares.count; i++)
        cr_assert_eq(squares.items[i], i * i);
    stc_heap_clear(&heap);
}

Test(heap, a_size_that_overflows_is_a_failure_that_is_remembered) {
    stc_heap heap = {0};
    cr_assert_null(STC_NEW(&heap, double, INT64_MAX / 4));
    cr_assert_not_null(STC_NEW(&heap, double, 1));
    EXPECT_ERROR(stc_heap_status(&heap), STC_OUT_OF_MEMORY, "out of memory");
    stc_heap_clear(&heap);
    EXPECT_OK(stc_heap_status(&heap));
}
