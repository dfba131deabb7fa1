// What a layer that has a chunked head needs of its linking.
#ifndef STC_MODEL_HEAD_LOSS_H
#define STC_MODEL_HEAD_LOSS_H

#include "graph/graph.h"

enum { STC_HEAD_ROOTS = 3 };

// If `*loss` is the sum of a chunked head's losses, their gradient is known before they are. One
// backward node can then give both, from logits that are computed once. This records it for a loss
// whose gradient is `scale`, replaces `*loss` by a value that I makes, and gives the count of roots
// that differentiation starts from in its place. For any other loss it gives 0.
int stc_fuse_head_loss(stc_graph *graph, stc_value *loss, stc_value scale,
                       stc_root out_roots[STC_HEAD_ROOTS]);

// How a differentiated graph comes by the gradient of a head's weight or bias.
typedef enum stc_head_training {
    STC_HEAD_UNTRAINED,
    STC_HEAD_FROM_KEPT, // in W, like any other
    STC_HEAD_BY_CHUNK,  // with dx, and it is too large to wait for W: the layer must not be split
} stc_head_training;

stc_head_training stc_head_training_of(const stc_graph *graph);

#endif
