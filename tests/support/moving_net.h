// A net of permutations, gathers, scatters, constants and batched matmuls, for vector_batch.
#ifndef TESTS_SUPPORT_MOVING_NET_H
#define TESTS_SUPPORT_MOVING_NET_H

#include "support/samples.h"

enum { MOVING_LAYERS = 3, MOVING_TOKENS = 3, MOVING_CHANNELS = WIDTH / MOVING_TOKENS };

// Those layers come between read_x and fit_y. The second is in a checkpoint.
net *moving_net(void);

#endif
