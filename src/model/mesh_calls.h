// What a layer records when it asks for its own part of something. Partitioning replaces both.
#ifndef STC_MODEL_MESH_CALLS_H
#define STC_MODEL_MESH_CALLS_H

#include <stagecoach/ext/op.h>

extern const stc_op stc_op_local_part;      // (x) → y; attributes: an stc_layer_request
extern const stc_op stc_op_local_parameter; // (parameter) → y; attributes: y's type

#endif
