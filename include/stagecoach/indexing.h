// Ops that move elements about, in any dtype. An axis may be negative, and then counts from the
// end.
#ifndef STAGECOACH_INDEXING_H
#define STAGECOACH_INDEXING_H

#include <stagecoach/graph.h>

STC_BEGIN_DECLARATIONS

// Axis i of the result is axis order[i] of x, and `order` names each of x's axes once:
// stc_permute(g, x, (int[]){0, 2, 1, 3}). It copies, unless only axes of size 1 move.
stc_value stc_permute(stc_graph *graph, stc_value x, const int *order);

// x with two axes swapped.
stc_value stc_transpose(stc_graph *graph, stc_value x, int a, int b);

// torch.gather. With an axis of 1, y[i][j][k] = x[i][indices[i][j][k]][k]. The indices have as many
// axes as x, and the result has their shape. Along the other axes they may be shorter than x, and
// do not broadcast. An index outside the axis fails the run, as in stc_embedding.
stc_value stc_gather(stc_graph *graph, stc_value x, int axis, stc_value indices);

// torch.scatter_add. With an axis of 1, it is x after x[i][indices[i][j][k]][k] += source[i][j][k].
// The indices are as above, and the source is at least as long as they are along every axis. Terms
// that meet are added in the order of the source, on any device. It takes reals, i32 and i64.
stc_value stc_scatter_add(stc_graph *graph, stc_value x, int axis, stc_value indices,
                          stc_value source);

// A tensor from host memory, which is copied during the call. It gets no gradient, and all ranks
// must give the same bytes. It is written anew at every run, so a table of megabytes is better kept
// as a buffer of the model.
stc_value stc_constant(stc_graph *graph, stc_type type, const void *data);

STC_END_DECLARATIONS

#endif
