#include "io/scratch.h"

#include "pipe/schedule/schedule.h"

SCRATCH_SUITE(schedule_csv);

// What the file holds, as we write it.
static const char *read_back(const char *text) {
    put_bytes("in.csv", text, strlen(text));
    stc_schedule *schedule = NULL;
    must_succeed(stc_schedule_read("in.csv", &schedule));
    must_succeed(stc_schedule_write(schedule, "out.csv"));
    stc_schedule_destroy(schedule);
    return contents_of("out.csv", NULL);
}

static void expect_refusal(const char *text, const char *cause) {
    put_bytes("in.csv", text, strlen(text));
    stc_schedule *schedule = NULL;
    must_refuse(stc_schedule_read("in.csv", &schedule), cause);
    cr_assert_null(schedule);
}

Test(schedule_csv, every_built_in_schedule_comes_back_as_it_was_written) {
    for (int index = 0; stc_scheduler_at(index); index++) {
        stc_schedule *written = NULL, *read = NULL;
        must_succeed(stc_schedule_create(stc_scheduler_at(index), 6, 11, &written));
        must_succeed(stc_schedule_write(written, "out.csv"));
        must_succeed(stc_schedule_read("out.csv", &read));
        cr_assert(read->ranks == 6 && read->stages == written->stages && read->micro_batches == 11);
        cr_assert_arr_eq(read->rank_of_stage, written->rank_of_stage,
                         (size_t)read->stages * sizeof(int));
        for (int rank = 0; rank < 6; rank++) {
            cr_assert_eq(read->actions[rank].count, written->actions[rank].count);
            cr_assert_arr_eq(read->actions[rank].items, written->actions[rank].items,
                             (size_t)read->actions[rank].count * sizeof(stc_action));
        }
        stc_schedule_destroy(written);
        stc_schedule_destroy(read);
    }
}

Test(schedule_csv, idle_cells_pairs_communication_and_a_spreadsheets_habits_change_nothing) {
    const char *plain = "0F0,0F1,0B0,0I1,0W1\n1F0,1B0,1F1,1B1\n";
    const char *forms[] = {
        plain,
        "0F0,0F1,,,0B0,,0I1,0W1\n,1F0,1B0,1F1,1B1,,,",
        "0F0,(0F1;0B0)OVERLAP_F_B,0I1,0W1\n1F0,1B0,\"(1F1; 1B1)OVERLAP_F_B\"\n",
        ("0UNSHARD,0F0,0SEND_F0,0F1,0SEND_F1,0RECV_B0,0B0,0RECV_B1,0I1,0W1,0REDUCE_GRAD,0RESHARD\n"
         "1RECV_F0,1F0,1B0,1SEND_B0,1RECV_F1,1F1,1B1,1SEND_B1\n"),
        "\xEF\xBB\xBF\"0F0\",\"0F1\",\"0B0\",\"0I1\",\"0W1\"\r\n1F0,1B0,1F1,1B1\r\n",
        "0F0,0F1,0B0,0I1,0W1\r\r\n1F0,1B0,1F1,1B1\r\r\n",
        "\n,,,\n0f0, 0f1 , 0b0,0i1,0w1\r1F0,1B0,1F1,1B1\r\r",
        "0F0;\"(0F1;0B0)OVERLAP_F_B\";0I1;0W1\n1F0;1B0;1F1;1B1\n",
        "0F0\t0F1\t0B0\t0I1\t0W1\n1F0\t1B0\t1F1\t1B1\t\n",
    };
    for (int i = 0; i < STC_COUNT(forms); i++)
        cr_assert_str_eq(read_back(forms[i]), plain, "form %d", i);
}

Test(schedule_csv, a_spreadsheets_unicode_text_is_read) {
    static const uint16_t wide[] = u"\ufeff0F0\t0B0\r\n1F0\t1B0\r\n";
    put_bytes("in.csv", wide, sizeof wide - 2);
    stc_schedule *schedule = NULL;
    must_succeed(stc_schedule_read("in.csv", &schedule));
    must_succeed(stc_schedule_write(schedule, "out.csv"));
    stc_schedule_destroy(schedule);
    cr_assert_str_eq(contents_of("out.csv", NULL), "0F0,0B0\n1F0,1B0\n");
}

Test(schedule_csv, the_waits_that_pytorch_dumps_are_passed_over) {
    cr_assert_str_eq(read_back("0F0,0SEND_F0,0RECV_B0,0WAIT_SEND_F0,0B0,0REDUCE_GRAD,"
                               "0WAIT_REDUCE_GRAD\r\n1RECV_F0,1F0,1B0,1SEND_B0,1WAIT_SEND_B0\r\n"),
                     "0F0,0B0\n1F0,1B0\n");
}

Test(schedule_csv, a_bad_cell_is_named_by_its_row_and_column) {
    const char *faults[][2] = {
        {"0F0,0B0\n\n,1F0,,1X0", "in.csv: row 3, column 4: '1X0' is no action"},
        {"rank,first\n0F0", "row 1, column 1: 'rank' is no action; a schedule has no header"},
        {"0F0,0B0\r\n1F0,1B", "row 2, column 2: '1B' is no action"},
        {"0F0,B0", "row 1, column 2: 'B0' is no action"},
        {"0F0,0B0x", "row 1, column 2: '0B0x' is no action"},
        {"0F0 0B0", "row 1, column 1: '0F0 0B0' is no action"},
        {"0F0,0B-1", "row 1, column 2: '0B-1' is no action"},
        {"0F0,0SEND_F", "row 1, column 2: '0SEND_F' is no action"},
        {"0F0,\x1b[2J\xff", "row 1, column 2: '?[2J?' is no action"},
        {"0F0,(0F1;0B0,0B1", "row 1, column 2: '(0F1;0B0' is no pair"},
        {"0F0,(0F1;0B0)", "row 1, column 2: '(0F1;0B0)' is no pair"},
        {"0F0,(0F1;0Q0)OVERLAP_F_B", "row 1, column 2: '0Q0' is no action"},
        {"0F0,0F4096", "row 1, column 2: '0F4096' is past the limits"},
        {"4294967296F0", "row 1, column 1: '4294967296F0' is past the limits"},
        {"0F0,0B0\n1F0,0W0", "row 2, column 2: 0W0 is for stage 0, which row 1 runs"},
        {"0F0,0B0\n\n,,1F0,1B0,1W0", "row 3, column 5: 1W0 repeats work"},
        {"0F0,(0F1;0W0)OVERLAP_F_B,0I0", "row 1, column 2: 0W0 comes before 0I0"},
    };
    for (int i = 0; i < STC_COUNT(faults); i++)
        expect_refusal(faults[i][0], faults[i][1]);
}

Test(schedule_csv, a_fault_of_the_whole_is_named_too) {
    const char *faults[][2] = {
        {"", "in.csv is empty"},
        {",,\n0UNSHARD\n", "it has no actions"},
        {"\xFF\xFE"
         "0",
         "in.csv is UTF-16 but ends within a character"},
        {"0F0,0B0\n2F0,2B0", "it has stage 2 but no stage 1"},
        {"0F0,0F1,0B0,0B1\n1F0,1B0", "in.csv: 1F1 is missing"},
        {"0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1",
         "in.csv: deadlock: rank 0 waits at 0B0 for stage 1 on rank 1; rank 1 waits at 1F1 for"},
        {"1F0,0F0,1B0,0B0", "deadlock: rank 0 waits at 1F0 for stage 0 on rank 0"},
    };
    for (int i = 0; i < STC_COUNT(faults); i++)
        expect_refusal(faults[i][0], faults[i][1]);
    stc_schedule *schedule = NULL;
    must_refuse(stc_schedule_read("absent.csv", &schedule), "absent.csv");
}
