// Activation offloading. What a layer's backward needs of its forward goes to host memory as soon
// as the layer has run, and comes back just before the phase that reads it. On an accelerator,
// program/overlap.c then lets those copies run beside the compute.
#ifndef STC_CHECKPOINT_OFFLOAD_H
#define STC_CHECKPOINT_OFFLOAD_H

#include "checkpoint/recompute.h"
#include "program/buffer_table.h"

// `about` gives the stage and the micro-batch. Of a layer that will run again, only the inputs go
// that the recomputation does not make itself.
void stc_offload_activations(stc_emitter *emitter, const stc_buffer_table *table, int rank,
                             stc_instruction about, const stc_visit *forward);

// It emits nothing for what is on the device already.
void stc_reload_activations(stc_emitter *emitter, const stc_buffer_table *table, int rank,
                            stc_instruction about, int layer, stc_phase phase);

#endif
