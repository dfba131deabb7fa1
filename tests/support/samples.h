// Nets, batches and a scheduler that several tests share.
#ifndef TESTS_SUPPORT_SAMPLES_H
#define TESTS_SUPPORT_SAMPLES_H

#include "support/net.h"

enum { VOCABULARY = 19, WIDTH = 12 };

// An embedding, attention and an MLP for each block, and a head that is tied to the embedding.
net *transformer(stc_dtype dtype, int blocks);

// "tokens" and "targets", each (rows, length). About one target in five is ignored.
stc_batch token_batch(int64_t rows, int64_t length, uint64_t seed);

// Layers over "x" and "y", each (rows, WIDTH). The argument of `dense` is a (WIDTH, WIDTH) weight.
void read_x(net_context *c, stc_tuple *tuple);
void dense(net_context *c, stc_tuple *tuple);
void fit_y(net_context *c, stc_tuple *tuple);
net *dense_net(stc_dtype dtype, int layers); // read_x, that many dense layers, and fit_y

// Its first layer has the sum of "y" as a loss of its own, and no gradient depends on "y".
net *bystander_net(stc_dtype dtype);

stc_batch vector_batch(stc_dtype dtype, int64_t rows, uint64_t seed);

// Nine layers over "x" and "y", with random ops, tuples, skips, ties, frozen parameters,
// checkpoints and losses.
net *tangled_net(stc_dtype dtype, int seed);

// Two stages on each rank, placed in a V, with every W put off until the end. Nobody would train
// with it, but it stands for a user's own.
extern const stc_scheduler folded;

// The built-in schedulers, then `folded`; the first three have one stage on a rank. They are a
// prime number, so a loop over `variant` that takes `variant % SCHEDULERS` and `variant % n` meets
// every pair within n * SCHEDULERS turns.
enum { SCHEDULERS = 7 };
const stc_scheduler *scheduler_number(int index);

#endif
