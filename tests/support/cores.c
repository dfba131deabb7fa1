#include "support/cores.h"

#include "support/expect.h"

#include <stdio.h>
#include <stdlib.h>

void pretend_cores(int cores) {
    char shape[32];
    snprintf(shape, sizeof shape, "core:%d pu:1", cores);
    setenv("HWLOC_SYNTHETIC", shape, 1);
    stc_machine machine;
    EXPECT_OK(stc_machine_describe(&machine));
    if (machine.cores < cores)
        cr_skip_test("this process has a quota of fewer cores");
}
