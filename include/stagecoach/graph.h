// A graph records ops on values. It owns everything in it and keeps its first error, so a forward
// function checks nothing and frees nothing: after an error every op returns an absent value.
//
// One thread at a time may record into a graph.
#ifndef STAGECOACH_GRAPH_H
#define STAGECOACH_GRAPH_H

#include <stagecoach/status.h>
#include <stagecoach/tensor.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_graph stc_graph;

// A value of one graph, which no other takes. Each layer has a graph of its own. The zero value is
// absent, which is how optional operands are left out.
typedef struct stc_value {
    int32_t id;
} stc_value;

#ifdef __cplusplus
#define STC_ABSENT (stc_value{0})
#else
#define STC_ABSENT ((stc_value){0})
#endif

typedef enum stc_mode {
    STC_TRAIN,    // dropout is on, and losses are differentiated
    STC_EVALUATE, // losses are computed and nothing else
    STC_PREDICT,  // the last layer's values are computed, and losses are left out
} stc_mode;

typedef struct stc_graph_options {
    const char *name; // keys the graph's random numbers
    stc_mode mode;
    int64_t rows; // how many rows of a batch the graph sees, each with its own random key; 1
    int variant;  // for the forward function to ask for
} stc_graph_options;

// `options` may be NULL.
STC_MUST_USE stc_status stc_graph_create(const stc_graph_options *options, stc_graph **out_graph);
void stc_graph_destroy(stc_graph *graph);

// A copy of the graph's first error, or success.
STC_MUST_USE stc_status stc_graph_status(const stc_graph *graph);

// Sets the graph's error, unless it has one. Returns an absent value.
stc_value stc_graph_fail(stc_graph *graph, const char *format, ...) STC_PRINTF(2);

stc_mode stc_graph_mode(const stc_graph *graph);
int stc_graph_variant(const stc_graph *graph);

// An absent value has the type of an f32 scalar.
stc_type stc_value_type(const stc_graph *graph, stc_value value);

typedef enum stc_input_kind {
    STC_INPUT_CONSTANT,  // gets no gradient
    STC_INPUT_VARIABLE,  // its gradient is part of the input-gradient phase
    STC_INPUT_PARAMETER, // its gradient is part of the weight-gradient phase
} stc_input_kind;

// A value whose memory is given when the graph runs.
stc_value stc_input(stc_graph *graph, stc_input_kind kind, stc_type type);

// Where a backward pass starts. An absent `gradient` stands for ones.
typedef struct stc_root {
    stc_value value;
    stc_value gradient;
} stc_root;

// Records the backward pass from `roots` to every variable and parameter. It can be done once,
// and ends the recording of forward ops.
void stc_differentiate(stc_graph *graph, const stc_root *roots, int root_count);

// The gradient of an input, after stc_differentiate. Absent if no root depends on the input.
stc_value stc_gradient(const stc_graph *graph, stc_value input);

// Fork and join add an edge and no data. After
//
//     x = stc_fork(g, x, &phony);
//     y = stc_join(g, y, phony);
//
// whatever reads y runs after x was made, and its backward runs before the backward of x's maker.
stc_value stc_fork(stc_graph *graph, stc_value x, stc_value *out_phony);
stc_value stc_join(stc_graph *graph, stc_value y, stc_value phony);

// x, as a value through which no gradient flows.
stc_value stc_detach(stc_graph *graph, stc_value x);

// The same elements under another shape. Nothing is copied. One size may be -1, and is then what
// the others leave.
stc_value stc_reshape(stc_graph *graph, stc_value x, stc_type type);

// A tensor that holds one number throughout.
stc_value stc_fill(stc_graph *graph, stc_type type, double number);

// a + b, which broadcast as <stagecoach/elementwise.h> says.
stc_value stc_add(stc_graph *graph, stc_value a, stc_value b);

STC_END_DECLARATIONS

#endif
