// A net is a model that can be built two ways: as layers for a trainer, and as the plain model, one
// eager graph over the whole batch with no code of the pipeline's in it.
#ifndef TESTS_SUPPORT_NET_H
#define TESTS_SUPPORT_NET_H

#include "support/rig.h"

enum { NET_LAYERS = 32, NET_PARAMETERS = 96, NET_STASHES = 32 };

typedef struct net net;

// What a layer function is given. It reaches the model through the net_ functions below.
typedef struct net_context {
    const net *net;
    stc_graph *graph;
    int argument;
    struct plain *plain;    // NULL under a trainer
    const stc_model *model; // NULL in the plain model
} net_context;

typedef void net_layer(net_context *c, stc_tuple *tuple);

struct net {
    stc_dtype dtype;
    double dropout;    // for the layers that read it; the plain model needs it to be 0
    int plain_variant; // what the plain model has in place of stc_graph_variant
    int layer_count;
    struct {
        net_layer *forward;
        int argument;
    } layers[NET_LAYERS];
    int parameter_count;
    stc_tensor weights[NET_PARAMETERS]; // at the start; parameter i has the id i + 1
    stc_parameter_options options[NET_PARAMETERS];

    // For units by hand: how many begin before a parameter, and how many end after it.
    int units_begun[NET_PARAMETERS];
    int units_ended[NET_PARAMETERS];
};

net *net_create(stc_dtype dtype);
void net_add_layer(net *n, net_layer *forward, int argument);

// Adds a parameter of random numbers, scaled to keep activations near 1, and returns its index.
// With `rows` 0 it is a vector.
int net_add_parameter(net *n, int64_t rows, int64_t columns);

stc_parameter net_parameter(const net_context *c, int parameter); // under a trainer
stc_value net_use(net_context *c, int parameter);
stc_value net_input(net_context *c, const char *name);
void net_stash(net_context *c, int slot, stc_value value);
stc_value net_fetch(net_context *c, int slot);
void net_loss(net_context *c, const char *name, stc_value sum, stc_divisor divisor,
              const char *counted);

STC_MUST_USE stc_status net_model(const net *n, stc_model **out_model);

// A trainer that starts from the net's weights. Its optimizer is stc_sgd(0) unless one is given.
STC_MUST_USE stc_status net_try_trainer(const net *n, stc_batch example,
                                        stc_trainer_options options, stc_trainer **out_trainer);
stc_trainer *net_trainer(const net *n, stc_batch example, stc_trainer_options options);

stc_tensor trainer_state(stc_trainer *trainer, stc_state state, int index);
stc_tensor trainer_weights(stc_trainer *trainer, int parameter);
stc_tensor trainer_gradient(stc_trainer *trainer, int parameter);

// The plain model at the given weights. Its output is the loss, and gradient i is parameter i's.
outcome *net_run_plain(const net *n, const stc_tensor *weights, stc_batch batch);

// Takes a step of plain SGD on each batch, under a trainer with these options and in the plain
// model, and compares the loss, every gradient and every weight. The options' weight decay applies.
void expect_equals_plain(const net *n, const stc_batch *batches, int count,
                         stc_trainer_options options);

#endif
