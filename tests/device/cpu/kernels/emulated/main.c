// Runs after the tests; see criterion/criterion.h. Its argument names the set that must be among
// those tested, so that a build which lost that set does not pass.
#include "device/cpu/kernels/kernels.h"

#include <stdio.h>
#include <string.h>

int passed_tests;

int main(int count, char **arguments) {
    bool found = false;
    printf("%d tests passed on", passed_tests);
    for (int i = 0; stc_isa_at(i); i++) {
        printf(" %s", stc_isa_name(stc_isa_at(i)));
        found |= count == 2 && strcmp(stc_isa_name(stc_isa_at(i)), arguments[1]) == 0;
    }
    printf("\n");
    return found && passed_tests > 0 ? 0 : 1;
}
