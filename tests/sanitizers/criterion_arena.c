// Lets Criterion start under ThreadSanitizer on x86-64.
//
// Criterion shares an arena with its workers at an address that it draws with rand_r, as
// 0x200000000000 + (number << 24). The sanitizer has reserved nearly all of that range, so most
// runs give up with "Could not initialize inheritable arena". This rand_r draws from the part that
// is left to the program, below where the kernel loads a position-independent executable.
#include <stdlib.h>

enum { FIRST_FREE_SLOT = (0x550000000000 - 0x200000000000) >> 24, FREE_SLOTS = 4096 };

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int rand_r(unsigned *state) {
    *state += 1;
    return FIRST_FREE_SLOT + (int)(*state % FREE_SLOTS);
}
