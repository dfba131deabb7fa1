// Assembles a rank's listing. It takes instructions as they will run, and stores each
// section as soon as that is complete, so it holds no more than one of them in full.
#ifndef STC_PROGRAM_ASSEMBLER_H
#define STC_PROGRAM_ASSEMBLER_H

#include "program/interner.h"
#include "program/memory_meter.h"
#include "program/program.h"

// In instructions, and in allocations. Beyond it an assembler fails as if memory had run out.
enum { STC_LONGEST_PROGRAM = 1 << 30 };

// The caller fills in the meter, and leaves the rest zero. Its heap remembers a failure.
typedef struct stc_assembler {
    stc_memory_meter *meter;
    stc_heap heap;
    stc_interner interner;
    stc_listing listing;       // without a loop
    stc_section_origin origin; // of its last section
    int length;                // in instructions

    // The section that is open.
    STC_LIST(stc_instruction) instructions;
    STC_LIST(stc_buffer_slice) arguments;
    int first_argument; // of the next instruction

    // Scratch for storing it.
    STC_LIST(int) allocations;
    STC_LIST(int64_t) addresses;
    int *lookup;
    int lookup_size;
} stc_assembler;

void stc_assembler_clear(stc_assembler *assembler);

int64_t stc_assembler_bytes(const stc_assembler *assembler);

// Notes on the meter its bytes, and those of whatever works on it.
STC_MUST_USE stc_status stc_assembler_measure(const stc_assembler *assembler, int64_t beside);

// An instruction takes the arguments that were added since the one before it.
void stc_assembler_add_argument(stc_assembler *assembler, const stc_buffer_slice *slice);
void stc_assembler_add(stc_assembler *assembler, const stc_instruction *instruction);

// Follows the last instruction. The listing is then complete.
STC_MUST_USE stc_status stc_assembler_close(stc_assembler *assembler);

// These two give a section another table. After a failure the section stays as it was.
const void *stc_assembler_share(stc_assembler *assembler, const void *table, size_t bytes);
void stc_assembler_replace(stc_assembler *assembler, int index, const stc_section *section);

// Gives a rank's program the listing, with its longest repetition as a loop.
STC_MUST_USE stc_status stc_assembler_finish(const stc_assembler *assembler, stc_rank_program *own);

#endif
