// Whole training runs on the stand-ins for GPUs.
#ifndef TESTS_TRAIN_GPU_RUN_H
#define TESTS_TRAIN_GPU_RUN_H

#include "device/cuda/standin/standin.h"
#include "support/samples.h"

enum { RUN_STEPS = 2, RUN_RANKS = 8 };

typedef struct run {
    const net *net;
    stc_trainer_options options;
    bool apart; // each rank has a trainer and a GPU of its own, and they talk over NCCL

    // Called on every trainer's thread before each step, counted from 0, if it is set.
    void (*interlude)(int rank, int step);

    // Results. The weights are those of the last step, from rank 0.
    double losses[RUN_STEPS];
    stc_tensor weights[NET_PARAMETERS];
    char errors[RUN_RANKS][1024]; // what each trainer's failing call said
} run;

// Two stages of two replicas under `full`, on a transformer with dropout, tied weights and
// clipping.
run sharded_run(stc_device_kind device, bool apart);

// The batch of each step. Its five rows divide among no count of replicas.
stc_batch run_batch(int step);

STC_MUST_USE stc_status train(run *r);

// A tolerance of 0 asks for the same bits.
void expect_same_results(const run *actual, const run *expected, double tolerance);

// As a share of the norm of the expected ones.
double distance_of_gradients(stc_trainer *actual, stc_trainer *expected);

// On all ranks.
int64_t planned_graphs(const stc_trainer *trainer);

#endif
