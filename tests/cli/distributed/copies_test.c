// Ranks that read copies of a file, of which one has a small edit.
#include "cli/runs.h"

COMMAND_SUITE(copies);

#define PAIR "-n 1 stagecoach " TRAIN "--steps 1 %s : -n 1 stagecoach " TRAIN "--steps 1 %s"

Test(copies, one_weight_that_differs_is_refused_and_a_true_copy_is_not) {
    stagecoach_json(TRAIN "--steps 1 --out base");
    must_run("cp", "-r base/model copy");
    outcome same = mpirun(PAIR, "--model base/model", "--model copy");
    cr_expect_eq(same.status, 0, "%s", same.err);

    // Nearly all of the file is matrices, of which this byte is past the start of one.
    size_t size = 0;
    char *bytes = contents_of("copy/model.safetensors", &size);
    bytes[size / 8 * 4] ^= 1;
    put_bytes("copy/model.safetensors", bytes, size);
    must_fail(mpirun(PAIR, "--model base/model", "--model copy"), 2, "disagree on the weights");
}

Test(copies, one_token_that_differs_in_a_long_text_is_refused) {
    enum { BYTES = 1 << 16 };
    char *text = scratch_keep(malloc(BYTES));
    memset(text, 'a', BYTES);
    put_bytes("one.txt", text, BYTES);
    for (int at = 1000; at < 1040; at += 19) {
        text[at] = 'b';
        put_bytes("other.txt", text, BYTES);
        text[at] = 'a';
        must_fail(mpirun(PAIR, "--data one.txt", "--data other.txt"), 2, "disagree on --data");
    }
}
