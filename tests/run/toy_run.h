// One start of a run of the toy model, on the public headers alone.
#ifndef TESTS_RUN_TOY_RUN_H
#define TESTS_RUN_TOY_RUN_H

#include "io/scratch.h"
#include "support/toy.h"

#include <jansson.h>

enum { TOY_STEPS = 8 };

typedef struct toy_run {
    stc_run_options options;
    stc_trainer_options trainer;
    stc_loop_options loop;         // its contexts and its requests are set at the start
    const char *data_version;      // NULL leaves the setting out
    const char *frozen;            // a parameter, or NULL
    stc_layer_forward *last_layer; // after the toy's own, or NULL
    int rows;                      // in a batch

    // What happens on the way. 0 is never.
    int64_t stop_after, save_after, die_after;
    int64_t bad_batch;    // cannot be read
    int64_t far_off_from; // this batch and all after it have huge values
    stc_requests requests;
    void (*listen)(struct toy_run *toy, stc_run_event event, const stc_run_state *state); // or NULL

    // What came of it.
    stc_run_state state; // without its pointers
    char events[256];    // a letter for each, in the order of the enum: B b . e d r s x i y
    char warnings[1024];

    float x[TOY_ROWS][TOY_WIDTH];
    stc_batch_tensor tensor;
    stc_rank_memory memory; // of rank 0, as planned
} toy_run;

// TOY_STEPS steps over two ranks, which evaluate after every third and save after every second.
toy_run toy_run_in(const char *folder);

// The same with `resume`.
toy_run toy_run_resuming(const char *folder);

// Batch `number`, for a toy_run as the context.
stc_status toy_run_batch(void *context, int64_t number, stc_batch *out_batch);

// Opens, trains and closes. It asserts nothing, so any thread may call it, and any call may fail.
STC_MUST_USE stc_status toy_run_start(toy_run *toy);

// Makes the folder "whole" with a run that is left alone.
void toy_run_whole(void);

// The same model, and the same lines of metrics but for their times.
void expect_same_as_whole(const char *folder);

// Takes the status.
void must_fail_with(stc_status status, stc_code code, const char *cause);

#endif
