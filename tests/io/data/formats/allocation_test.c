// Fails the Nth allocation, for every N. AddressSanitizer sees to what a failure leaves behind.
#include "io/data/formats/toy_formats.h"

DATA_SUITE(format_allocation);

static _Thread_local int countdown; // the allocation that brings it to 0 fails

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown && --countdown == 0 ? NULL : __real_calloc(count, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static void fail_each_allocation(const char *path, const char *records,
                                 const stc_record_format *format) {
    stc_dataset_options options = formatted(format);
    const char *expected = spelled_rows(path, records, options);
    int failures = 0;
    for (int nth = 1, left = 0; !left; nth++) {
        stc_dataset *dataset = NULL;
        stc_batch batch;
        countdown = nth;
        stc_status status = stc_dataset_open(&path, 1, &options, &dataset);
        left = countdown;
        countdown = 0;
        if (!status)
            status =
                stc_dataset_stored_batch(dataset, 0, stc_dataset_describe(dataset).rows, &batch);
        cr_expect(status ? stc_status_code(status) == STC_OUT_OF_MEMORY
                         : strcmp(spelled(batch), expected) == 0,
                  "allocation %d: %s", nth, stc_status_message(status));
        failures += status != STC_OK;
        stc_status_free(status);
        stc_dataset_close(dataset);
    }
    cr_expect_gt(failures, 10);
}

Test(format_allocation, may_fail_anywhere_in_texts_and_lists) {
    fail_each_allocation("a.csv", "source,source_ids,target\nab,,c\n,[1],[2]\n",
                         &translation_format);
}

Test(format_allocation, may_fail_anywhere_in_replies) {
    fail_each_allocation("a.jsonl",
                         "{'question': 'a', 'good': 'b', 'bad': 'c'}\n"
                         "{'good': [{'role': 'assistant', 'content': 'a'}], 'bad': 'b'}",
                         &preference_format);
}

Test(format_allocation, may_fail_anywhere_in_two_replies) {
    fail_each_allocation("a.jsonl",
                         "{'prompt': 'a', 'chosen': 'b', 'rejected': 'c'}\n"
                         "{'prompt': [{'role': 'user', 'content': 'a'}], 'system': 's', "
                         "'chosen': [{'role': 'assistant', 'content': 'b'}], "
                         "'rejected': [{'role': 'assistant', 'content': 'c'}]}",
                         stc_find_task("dpo")->format);
}

Test(format_allocation, may_fail_anywhere_in_columns_a_split_and_weights) {
    put_text("a.csv", "from,to\nab,c\nd,ef\ng,h\n");
    put_json("b.jsonl",
             "{'from': 'i', 'to': 'j'} {'from': 'k', 'to': 'l'} {'from': 'm', 'to': 'n'}");
    stc_dataset_options options = formatted(&translation_format);
    options.columns = "source=from,target=to";
    options.val_split = 2;
    options.weights = (double[]){1, 2};
    for (int nth = 1, left = 0; !left; nth++) {
        stc_dataset *trained = NULL, *held = NULL;
        countdown = nth;
        stc_status status =
            stc_dataset_open((const char *[]){"a.csv", "b.jsonl"}, 2, &options, &trained);
        if (!status)
            status = stc_dataset_open_held_out(trained, &held);
        left = countdown;
        countdown = 0;
        cr_expect(status ? !left && stc_status_code(status) == STC_OUT_OF_MEMORY
                         : stc_dataset_describe(held).rows == 2,
                  "allocation %d: %s", nth, stc_status_message(status));
        stc_status_free(status);
        stc_dataset_close(trained);
        stc_dataset_close(held);
    }
}
