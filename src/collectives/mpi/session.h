// MPI's life in this process: finding the module, starting MPI and finishing it.
#ifndef STC_COLLECTIVES_MPI_SESSION_H
#define STC_COLLECTIVES_MPI_SESSION_H

#include <stagecoach/status.h>

#include "collectives/mpi/module.h"

typedef struct stc_mpi_session stc_mpi_session;

// The module stays loaded for good.
STC_MUST_USE stc_status stc_mpi_load(const stc_mpi_module **out_module);

// Starting and finishing each wait for all ranks, for `timeout` seconds at most.
STC_MUST_USE stc_status stc_mpi_session_start(const stc_mpi_module *module, double timeout,
                                              stc_mpi_place *out_place,
                                              stc_mpi_session **out_session);

// Each destroys the session. The second makes no call to MPI, and waits for no rank.
STC_MUST_USE stc_status stc_mpi_session_finish(stc_mpi_session *session);
void stc_mpi_session_abandon(stc_mpi_session *session);

#endif
