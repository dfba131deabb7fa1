// Gives allocations their addresses. Each lives from the first instruction that names it to the
// last, and the activations are laid out as
//
//     │ one scratch block for all layers │ best fit │ size classes │
#ifndef STC_PROGRAM_ALLOCATION_ADDRESSES_H
#define STC_PROGRAM_ALLOCATION_ADDRESSES_H

#include "program/assembler.h"

// `needs` has the bytes of the scratch as those of the activations, and gets the allocations' too.
// At most `best_fits` of these are placed by best fit.
STC_MUST_USE stc_status stc_assign_addresses(stc_assembler *assembler, int best_fits,
                                             bool accelerated, stc_needs *needs);

#endif
