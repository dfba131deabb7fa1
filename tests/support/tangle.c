#include "support/tangle.h"

int tangle_draw(tangle *t, int limit) {
    return (int)(stc_random_derive(t->seed, t->draws++) % (uint64_t)limit);
}

stc_value tangle_pick(tangle *t) {
    return t->values[tangle_draw(t, 3) ? t->count - 1 : tangle_draw(t, t->count)];
}

static stc_value random_op(tangle *t) {
    stc_graph *g = t->graph;
    stc_value a = tangle_pick(t);
    stc_value b = t->values[tangle_draw(t, t->count)];
    stc_value matrix = t->matrices[tangle_draw(t, TANGLE_WEIGHTS)];
    stc_value vector = t->vectors[tangle_draw(t, TANGLE_WEIGHTS)];
    stc_value phony;
    switch (tangle_draw(t, 14)) {
    case 0:
    case 1:
        return stc_linear(g, a, matrix, vector);
    case 2:
        return stc_matmul(g, a, matrix, STC_ABSENT);
    case 3:
        return stc_gelu_tanh(g, a);
    case 4:
        return stc_tanh(g, a);
    case 5:
        return stc_add(g, a, b);
    case 6:
        return stc_add(g, b, a);
    case 7:
        return stc_subtract(g, a, vector);
    case 8:
        return stc_multiply(g, a, stc_sigmoid(g, b));
    case 9:
        return stc_layer_norm(g, a, vector, STC_ABSENT, 1);
    case 10:
        return stc_dropout(g, a, t->dropout);
    case 11:
        return stc_reshape(g, a, stc_value_type(g, a));
    case 12:
        return stc_add(g, a, stc_detach(g, b));
    default:
        stc_fork(g, b, &phony);
        return stc_join(g, a, phony);
    }
}

void tangle_grow(tangle *t, int count) {
    cr_assert(t->count + count <= TANGLE_VALUES);
    int depth = 0;
    for (int i = 0; i < count; i++) {
        int turn = tangle_draw(t, 6);
        if (t->checkpoints && turn == 0) {
            stc_checkpoint_begin(t->graph);
            depth++;
        } else if (turn == 1 && depth > 0) {
            stc_checkpoint_end(t->graph);
            depth--;
        }
        stc_value value = random_op(t);
        t->values[t->count++] = value;
    }
    for (; depth > 0; depth--)
        stc_checkpoint_end(t->graph);
}
