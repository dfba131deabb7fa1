#include "support/expect.h"

#include "base/status.h"

Test(status, context_goes_before_the_cause_and_keeps_its_code) {
    stc_status status = stc_status_wrap(stc_fail(STC_IO_FAILED, "disk %d", 3), "rank %d", 1);
    cr_assert_str_eq(stc_status_message(status), "rank 1: disk 3");
    EXPECT_ERROR(stc_status_copy(status), STC_IO_FAILED, "rank 1: disk 3");
    stc_status_free(status);
}

Test(status, success_stays_success) {
    cr_assert_null(stc_status_wrap(STC_OK, "context"));
    cr_assert_null(stc_status_copy(STC_OK));
    cr_assert_str_eq(stc_status_message(STC_OK), "");
}

Test(status, only_the_first_error_is_kept) {
    stc_status first = STC_OK;
    stc_keep_first(&first, STC_OK);
    stc_keep_first(&first, stc_fail(STC_INVALID, "one"));
    stc_keep_first(&first, stc_fail(STC_FAILED, "two"));
    EXPECT_ERROR(first, STC_INVALID, "one");
}
