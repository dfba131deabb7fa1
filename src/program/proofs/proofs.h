// The verifier's two proofs, and how they name what they refuse.
#ifndef STC_PROGRAM_PROOFS_PROOFS_H
#define STC_PROGRAM_PROOFS_PROOFS_H

#include "program/cursor.h"

// Of one rank's use of its memory, and the conditions under which its instructions run.
STC_MUST_USE stc_status stc_verify_memory(const stc_program *program, int rank, stc_heap *heap);

// That all ranks finish. It counts on the first.
STC_MUST_USE stc_status stc_verify_progress(const stc_program *program, stc_heap *heap);

// An instruction, as an error names it.
typedef struct stc_instruction_place {
    int position;
    int stage;
    int micro_batch;
} stc_instruction_place;

static inline stc_instruction_place stc_place_of(const stc_cursor *at) {
    return (stc_instruction_place){stc_position_of(at), stc_stored_instruction(at)->stage,
                                   stc_micro_batch_number(at)};
}

static inline stc_status stc_refuse_program(int rank, stc_instruction_place where,
                                            const char *fault) {
    return stc_fail(
        STC_FAILED,
        "the program is unsound: instruction %d of rank %d (stage %d, micro-batch %d) %s",
        where.position, rank, where.stage, where.micro_batch, fault);
}

static inline bool stc_is_post(stc_opcode opcode) {
    return opcode == STC_DO_SEND || opcode == STC_DO_RECEIVE;
}

#endif
