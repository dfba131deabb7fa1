// The update is a program of its own. It takes the global gradient norm, steps the optimizer, and
// copies running moments to the host, which will blend them.
#ifndef STC_OPTIM_UPDATE_H
#define STC_OPTIM_UPDATE_H

#include "fsdp/storage.h"
#include "program/emitter.h"

// The auxiliaries of one pipeline rank, or of all with -1.
STC_MUST_USE stc_status stc_compile_update(stc_auxiliary_builder *builder,
                                           const stc_parameter_storage *storage,
                                           const stc_mesh *mesh, int rank);

void stc_emit_update(stc_emitter *emitter, const stc_parameter_storage *storage);

#endif
