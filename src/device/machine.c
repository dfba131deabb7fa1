#include <stagecoach/machine.h>

#include "base/integer.h"
#include "base/machine/quota.h"
#include "base/machine/topology.h"
#include "device/cpu/kernels/kernels.h"

stc_status stc_machine_describe(stc_machine *out_machine) {
    stc_topology *topology = NULL;
    STC_TRY(stc_topology_load(&topology));
    *out_machine = stc_topology_machine(topology);
    out_machine->memory_bytes = stc_min(out_machine->memory_bytes, stc_ulimit_bytes());
    out_machine->kernels = stc_isa_name(stc_isa_at(0));
    stc_topology_destroy(topology);
    return STC_OK;
}
