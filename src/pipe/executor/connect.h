// Over NCCL a rank connects before it runs, and only where its programs send or receive. A group
// that none of them uses gets no communicator.
//
// Every rank makes the same calls in the same order, between runs. Each does only what earlier ones
// have not, and nothing on any other transport. They may overwrite the activations.
#ifndef STC_PIPE_EXECUTOR_CONNECT_H
#define STC_PIPE_EXECUTOR_CONNECT_H

#include "pipe/executor/executor.h"

// For the transfers between stages, and for the auxiliaries.
STC_MUST_USE stc_status stc_connect_program(stc_executor *executor, const stc_program *program);

// For the collectives of the rank's own layers.
STC_MUST_USE stc_status stc_connect_layers(stc_executor *executor,
                                           const stc_compiled_model *compiled);

#endif
