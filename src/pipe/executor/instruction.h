// What each instruction of a program does.
#ifndef STC_PIPE_EXECUTOR_INSTRUCTION_H
#define STC_PIPE_EXECUTOR_INSTRUCTION_H

#include "pipe/executor/executor.h"
#include "program/cursor.h"

// An instruction, with what it refers to.
typedef struct stc_instruction_context {
    stc_executor *executor;
    const stc_model *model;
    const stc_invocation *invocation;
    stc_cursor at;
    const stc_instruction *instruction; // as it is stored
    int number;                         // of its micro-batch in the schedule; -1 outside a pass
    stc_micro_batch micro_batch;        // empty outside a pass
    bool round_has_rows;
} stc_instruction_context;

STC_MUST_USE stc_status stc_instruction_execute(const stc_instruction_context *c);

// For an instruction whose condition does not hold.
void stc_instruction_skip(const stc_instruction_context *c);

// Has an accelerator capture or load the instruction's kernels, if it has any, and runs nothing.
STC_MUST_USE stc_status stc_instruction_capture(const stc_instruction_context *c);

// Completes a D2H, once the device has finished.
void stc_instruction_copy_result(const stc_instruction_context *c);

#endif
