// Whether a tensor holds a NaN or an infinity.
#ifndef STC_PIPE_EXECUTOR_FINITENESS_H
#define STC_PIPE_EXECUTOR_FINITENESS_H

#include "pipe/executor/executor.h"

typedef enum stc_finiteness { STC_FINITE, STC_HAS_INFINITY, STC_HAS_NAN } stc_finiteness;

// The worst of a tensor on the host.
stc_finiteness stc_finiteness_of(const stc_tensor *tensor);

// A worker's task, which gives a rank on an accelerator the host memory that the next call needs.
STC_MUST_USE stc_status stc_reserve_inspection(stc_executor *executor, void *unused);

// Likewise on the rank's device, once the compute stream has done all that it was given.
STC_MUST_USE stc_status stc_finiteness_on_device(stc_executor *executor, const stc_tensor *tensor,
                                                 stc_finiteness *out_finiteness);

#endif
