// Rows and batches, whatever the files.
#include "io/data/reading.h"

#include "io/data/shuffle.h"

#include <sys/stat.h>
#include <unistd.h>

DATA_SUITE(dataset);

Test(dataset, rows_overlap_by_one_token_and_the_tail_is_padded) {
    put_text("a.txt", "abcdefgh");
    stc_dataset *dataset = must_open(
        "a.txt",
        (stc_dataset_options){.row_length = 3, .batch_rows = 4, .tokenizer = byte_tokenizer()});
    cr_expect_eq(stc_dataset_describe(dataset).rows, 3);
    cr_expect_eq(stc_dataset_describe(dataset).tokens, 8);

    stc_batch batch = batch_of(dataset, 1, 3); // runs on into the second epoch
    const int32_t inputs[] = {'d', 'e', 'f', 'g', 0, 0, 'a', 'b', 'c'};
    const int32_t targets[] = {'e', 'f', 'g', 'h', STC_IGNORE, STC_IGNORE, 'b', 'c', 'd'};
    const int32_t lengths[] = {3, 1, 3};
    cr_expect(stc_type_equal(batch.tensors[0].type, STC_TYPE(STC_I32, 3, 3)));
    cr_expect_arr_eq(batch.tensors[0].data, inputs, sizeof inputs);
    cr_expect_arr_eq(batch.tensors[1].data, targets, sizeof targets);
    cr_expect_arr_eq(batch.tensors[2].data, lengths, sizeof lengths);
    must_refuse(stc_dataset_batch(dataset, 0, 5, &batch), "1 to 4");
}

Test(dataset, has_no_row_without_a_target) {
    put_text("a.txt", "abcdefg");
    stc_dataset_options options = {.row_length = 3, .tokenizer = byte_tokenizer()};
    cr_expect_eq(stc_dataset_describe(must_open("a.txt", options)).rows, 2);
}

static int64_t row_length_of(const char *paths, int64_t positions) {
    stc_dataset_options options = {.positions = positions, .tokenizer = byte_tokenizer()};
    return stc_dataset_describe(must_open(paths, options)).row_length;
}

Test(dataset, a_row_is_as_long_as_the_longest_record_or_1024_within_the_models_limit) {
    put_text("a.txt", "abc");
    put_text("a.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"abcdefgh\"}\n");
    cr_expect_eq(row_length_of("a.txt", 4096), 1024);
    cr_expect_eq(row_length_of("a.txt", 64), 64);
    cr_expect_eq(row_length_of("a.jsonl", 64), 7);
    cr_expect_eq(row_length_of("a.jsonl", 5), 5);
    cr_expect_eq(row_length_of("a.jsonl a.txt", 64), 64);
}

Test(dataset, records_follow_the_rows_of_the_stream) {
    put_text("in/a.jsonl", "{\"input_ids\": [1, 2]}");
    put_text("in/b.txt", "abcd");
    stc_dataset *dataset =
        must_open("in", (stc_dataset_options){.row_length = 2, .tokenizer = byte_tokenizer()});
    cr_expect_str_eq(rows_of(dataset), "97 98 > 98 99 | 99 > 100 | 1 > 2");
    cr_expect_str_eq(tokens_of(dataset), "97 98 99 100 1 2");
}

Test(dataset, a_batch_is_the_same_whether_or_not_it_was_foreseen) {
    put_text("a.txt", "the quick brown fox jumps over the lazy dog");
    stc_dataset_options options = {
        .row_length = 2, .batch_rows = 3, .tokenizer = byte_tokenizer(), .shuffle = true};
    stc_dataset *forward = must_open("a.txt", options);
    stc_dataset *backward = must_open("a.txt", options);
    int32_t seen[40][6];
    for (int64_t step = 0; step < 40; step++)
        memcpy(seen[step], batch_of(forward, 3 * step, 3).tensors[0].data, sizeof seen[0]);
    for (int64_t step = 40; step-- > 0;) {
        cr_expect_arr_eq(batch_of(backward, 3 * step, 1).tensors[0].data, seen[step], 8);
        cr_expect_arr_eq(batch_of(backward, 3 * step + 1, 2).tensors[0].data, seen[step] + 2, 16);
    }
}

Test(dataset, the_next_batch_is_read_before_it_is_asked_for) {
    bool foreseen = false;
    for (int pause = 1000; !foreseen && pause < 5000000; pause *= 4) {
        put_bytes("a.bin", (uint16_t[]){1, 2, 3, 4, 5}, 10);
        stc_dataset *dataset = must_open("a.bin", (stc_dataset_options){.row_length = 1});
        batch_of(dataset, 0, 1);
        usleep((unsigned)pause);
        put_bytes("a.bin", (uint16_t[]){9, 9, 9, 9, 9}, 10);
        stc_batch batch;
        stc_status status = stc_dataset_batch(dataset, 1, 1, &batch); // it may meet the rewriting
        foreseen = !status && *(const int32_t *)batch.tensors[0].data == 2;
        stc_status_free(status);
    }
    cr_expect(foreseen);
}

static bool note_progress(void *context, int64_t done, int64_t total) {
    int64_t *last = context;
    cr_expect(done > *last && total == 18);
    *last = done;
    return done < total;
}

Test(dataset, tells_its_progress_over_all_files_and_can_be_stopped) {
    put_text("a.txt", "abc");
    put_text("b.jsonl", "{\"text\": \"de\"}\n");
    int64_t last = 0;
    stc_dataset_options options = {
        .tokenizer = byte_tokenizer(), .progress = note_progress, .context = &last};
    stc_status status = try_to_open("a.txt b.jsonl", options);
    cr_expect(stc_status_code(status) == STC_FAILED && last == 18);
    stc_status_free(status);
}

Test(dataset, refuses_a_path_that_holds_no_data) {
    cr_assert(mkdir("bare", 0700) == 0 && mkfifo("pipe", 0600) == 0);
    must_refuse(try_to_open("bare", (stc_dataset_options){0}), "bare holds no files");
    must_refuse(try_to_open("pipe", (stc_dataset_options){0}), "pipe is a pipe");
    must_refuse(try_to_open("nowhere.txt", (stc_dataset_options){0}), "nowhere.txt: No such file");
}

// With one token in a row, a row is its letter.
static const char *order_of(uint64_t seed, int64_t epoch) {
    put_text("a.txt", "abcdefghijklmnopqrstuvwxyz.");
    stc_dataset *dataset = must_open("a.txt", (stc_dataset_options){.row_length = 1,
                                                                    .batch_rows = 26,
                                                                    .tokenizer = byte_tokenizer(),
                                                                    .shuffle = true,
                                                                    .seed = seed});
    const int32_t *inputs = batch_of(dataset, 26 * epoch, 26).tensors[0].data;
    char *letters = scratch_keep(calloc(27, 1));
    for (int row = 0; row < 26; row++)
        letters[row] = (char)inputs[row];
    return letters;
}

Test(dataset, the_order_depends_on_the_seed_and_the_epoch_alone) {
    cr_expect_str_eq(order_of(7, 3), order_of(7, 3));
    cr_expect_str_neq(order_of(7, 3), order_of(7, 4));
    cr_expect_str_neq(order_of(7, 3), order_of(8, 3));
    cr_expect_eq(strspn("abcdefghijklmnopqrstuvwxyz", order_of(7, 3)), 26);
}

Test(dataset, a_shuffle_visits_every_row_once) {
    for (int64_t count = 1; count < 1100; count += 1 + count / 70) {
        bool seen[1100] = {0};
        bool all_new = true;
        for (int64_t index = 0; index < count && all_new; index++) {
            int64_t row = stc_shuffle((uint64_t)count, count, index);
            all_new = row >= 0 && row < count && !seen[row];
            seen[all_new ? row : 0] = true;
        }
        cr_assert(all_new, "of %d rows", (int)count);
    }
}

Test(dataset, a_shuffle_puts_each_row_in_each_place_about_equally_often) {
    int times[5][5] = {{0}};
    for (uint64_t key = 0; key < 10000; key++)
        for (int place = 0; place < 5; place++)
            times[place][stc_shuffle(key, 5, place)]++;
    for (int cell = 0; cell < 25; cell++) // the deviation of each count is 40
        cr_expect_leq(abs(times[cell / 5][cell % 5] - 2000), 160);
}
