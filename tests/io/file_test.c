#include "io/scratch.h"

#include "base/file.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

SCRATCH_SUITE(file);

static int stat_error;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
int __real_stat(const char *path, struct stat *out_facts);
int __wrap_stat(const char *path, struct stat *out_facts) {
    if (!stat_error)
        return __real_stat(path, out_facts);
    errno = stat_error;
    return -1;
}
// NOLINTEND(bugprone-reserved-identifier)

static size_t files_here(void) {
    glob_t found = {0};
    size_t count = glob("*", 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

Test(file, appears_only_when_it_is_whole) {
    enum { SIZE = 200001 }; // several of the writer's buffers
    char *bytes = memset(scratch_keep(malloc(SIZE)), 'x', SIZE);
    put_text("a", "old");
    stc_writer *writer = NULL;
    must_succeed(stc_writer_create("a", &writer));
    stc_writer_write(writer, bytes, SIZE);
    stc_writer_print(writer, "%d", 42);
    cr_expect_str_eq(contents_of("a", NULL), "old");

    must_succeed(stc_writer_finish(writer));
    size_t size = 0;
    const char *written = contents_of("a", &size);
    cr_assert_eq(size, SIZE + 2);
    cr_expect_arr_eq(written, bytes, SIZE);
    cr_expect_str_eq(written + SIZE, "42");
    cr_expect_eq(files_here(), 1);
}

Test(file, that_the_system_refuses_leaves_the_old_one_and_no_temporary_file) {
    put_text("a", "old");
    struct rlimit before;
    cr_assert(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max}), 0);
    stc_status status = stc_file_write("a", "longer than four", 16);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &before), 0);

    cr_expect_eq(stc_status_code(status), STC_IO_FAILED);
    cr_expect(strstr(stc_status_message(status), "/a: File too large"));
    cr_expect_str_eq(contents_of("a", NULL), "old");
    cr_expect_eq(files_here(), 1);
    stc_status_free(status);
}

Test(file, is_written_through_a_link_and_never_over_a_pipe) {
    put_text("target", "old");
    cr_assert(symlink("target", "link") == 0 && mkfifo("pipe", 0600) == 0);
    must_succeed(stc_file_write("link", "new", 3));
    cr_expect_str_eq(contents_of("target", NULL), "new");
    must_refuse(stc_file_write("pipe", "new", 3), "not a regular file");
    cr_expect_eq(stc_path_look("pipe"), STC_PATH_SPECIAL);
}

Test(file, may_have_two_writers_at_once) {
    stc_writer *writers[2];
    must_succeed(stc_writer_create("a", &writers[0]));
    must_succeed(stc_writer_create("a", &writers[1]));
    stc_writer_print(writers[0], "the first");
    stc_writer_print(writers[1], "second");
    must_succeed(stc_writer_finish(writers[0]));
    must_succeed(stc_writer_finish(writers[1]));
    cr_expect_str_eq(contents_of("a", NULL), "second");
}

static void draft_a_set(stc_draft *draft) {
    must_succeed(stc_draft_begin("f", draft));
    put_text("f/.partial/key", "new");
    put_text("f/.partial/part-1", "new");
}

Test(file, a_draft_replaces_a_set_and_spares_other_files_and_what_links_lead_to) {
    put_text("blob", "old");
    put_text("f/key", "old");
    put_text("f/part-2", "old");
    put_text("f/notes", "mine");
    put_text("f/.partial/part-3", "left by a killed writer");
    cr_assert_eq(symlink("../blob", "f/part-1"), 0);
    stc_draft draft;
    draft_a_set(&draft);
    stc_status second = stc_draft_begin("f", &(stc_draft){0});
    cr_expect(strstr(stc_status_message(second), "another process is writing f"));
    stc_status_free(second);

    must_succeed(stc_draft_publish(&draft, "key", (const char *[]){"part-*", NULL}));
    stc_draft_end(&draft);
    cr_expect_str_eq(contents_of("f/key", NULL), "new");
    cr_expect_str_eq(contents_of("f/part-1", NULL), "new");
    cr_expect_str_eq(contents_of("blob", NULL), "old");
    cr_expect(exists("f/notes"));
    cr_expect_not(exists("f/part-2") || exists("f/part-3") || exists("f/.partial"));
}

Test(file, a_draft_that_fails_leaves_no_marker_and_no_folder_of_its_making) {
    stc_draft draft;
    draft_a_set(&draft);
    stc_draft_end(&draft);
    cr_expect_not(exists("f"));

    put_text("f/key", "old");
    put_text("f/part-1/in-the-way", "old");
    draft_a_set(&draft);
    stc_status status = stc_draft_publish(&draft, "key", (const char *[]){NULL});
    stc_draft_end(&draft);
    cr_expect_eq(stc_status_code(status), STC_IO_FAILED);
    cr_expect_not(exists("f/key"));
    stc_status_free(status);
}

// Callers do without an optional file that is missing or is bad input, and must not do so here.
Test(file, that_the_system_fails_to_reach_is_neither_missing_nor_bad_input) {
    put_text("a", "text");
    stat_error = EIO;
    stc_path_kind kind = stc_path_look("a");
    stat_error = 0;
    cr_expect_eq(kind, STC_PATH_FILE);
    cr_expect_eq(stc_path_look("b"), STC_PATH_MISSING);

    stc_reader reader;
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    stc_status unreachable = stc_reader_open("a", &reader);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    stc_status missing = stc_reader_open("b", &reader);
    cr_expect_eq(stc_status_code(unreachable), STC_IO_FAILED);
    cr_expect_eq(stc_status_code(missing), STC_INVALID);
    stc_status_free(unreachable);
    stc_status_free(missing);
}
