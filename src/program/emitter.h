// Writes a program, instruction by instruction. Like a graph it remembers a failure, which
// stc_emitter_end reports.
#ifndef STC_PROGRAM_EMITTER_H
#define STC_PROGRAM_EMITTER_H

#include "model/signature.h"
#include "program/auxiliary.h"
#include "program/memory_meter.h"
#include "program/program.h"

typedef struct stc_emitter_options {
    int ranks;
    int workers; // the threads that may share one of a rank's kernels
    bool accelerated;
    const stc_auxiliaries *auxiliaries; // of all ranks
    stc_memory_meter *meter;            // it holds the program once that is finished
} stc_emitter_options;

typedef struct stc_emitter {
    stc_heap heap; // for whatever only lowering needs
    stc_emitter_options options;
    stc_program *program;
    struct stc_emitter_rank *ranks;
} stc_emitter;

// A transfer or a collective that is in flight.
typedef struct stc_work_handle {
    int rank;
    int instruction; // which of those in flight; zero is no handle
} stc_work_handle;

// Call stc_emitter_end even if this fails.
STC_MUST_USE stc_status stc_emitter_start(stc_emitter *emitter, const stc_emitter_options *options,
                                          stc_program *out_program);

// Notes on the meter its bytes, and those of whatever feeds it.
STC_MUST_USE stc_status stc_emitter_measure(const stc_emitter *emitter, int64_t beside);

// Takes the status of the lowering. If all is well it gives the allocations their addresses and
// verifies the program, and otherwise it leaves the program empty.
STC_MUST_USE stc_status stc_emitter_end(stc_emitter *emitter, stc_status status);

// A new allocation among the activations, for the rank's next instruction to write. It lives until
// the last instruction that names it.
stc_buffer_slice stc_emit_allocation(stc_emitter *emitter, int rank, int64_t bytes);

// The same for what belongs to a unit. Units differ in size and few are in use at once, so such an
// allocation may take the place of a larger one.
stc_buffer_slice stc_emit_unit_allocation(stc_emitter *emitter, int rank, int64_t bytes);

// Copies a slice to another place, or to a new allocation on the other side of the bus.
void stc_emit_copy(stc_emitter *emitter, int rank, stc_instruction about, stc_buffer_slice from,
                   stc_buffer_slice to);
stc_buffer_slice stc_emit_move(stc_emitter *emitter, int rank, stc_instruction about,
                               stc_buffer_slice from);

// A unit's slice if it is on the device, and otherwise a copy that is.
stc_buffer_slice stc_emit_fetch(stc_emitter *emitter, int rank, stc_instruction about,
                                stc_buffer_slice slice);

// An H2D or a D2H of the logical buffer in `about`.
void stc_emit_host_copy(stc_emitter *emitter, int rank, stc_instruction about,
                        stc_buffer_slice slice);

void stc_emit_clear(stc_emitter *emitter, int rank, stc_instruction about, stc_buffer_slice slice);

// A CALL or a START of an auxiliary, with a slice for each argument that it has declared.
void stc_emit_call(stc_emitter *emitter, int rank, stc_instruction about, int auxiliary,
                   const stc_buffer_slice *arguments);
stc_work_handle stc_emit_start(stc_emitter *emitter, int rank, stc_instruction about, int auxiliary,
                               const stc_buffer_slice *arguments);

// Adds an argument to the rank's next instruction, and then the instruction.
void stc_emit_argument(stc_emitter *emitter, int rank, stc_buffer_slice slice, bool writes);
void stc_emit(stc_emitter *emitter, int rank, stc_instruction instruction);

// Notes what a RUN's executable needs beyond its arguments.
void stc_emit_needs(stc_emitter *emitter, int rank, int arguments, stc_workspace workspace);

// The rank's instructions from its last BEGIN on, which may be changed until their END.
stc_instruction *stc_emitted_in_action(const stc_emitter *emitter, int rank, int *out_count);

// Gives an instruction a new span. Spans must be made in the order of their instructions.
void stc_emit_span(stc_emitter *emitter, int rank, stc_span_kind kind, stc_instruction *about);

// Tells a RUN of its layer's collectives, and gives it a span for each.
void stc_emit_collectives(stc_emitter *emitter, int rank, stc_phase_collectives collectives,
                          stc_instruction *run);

// Posts a SEND or a RECEIVE. Post both sides of every transfer together, so that all ranks have
// their transfers in one global order.
stc_work_handle stc_emit_transfer(stc_emitter *emitter, int rank, stc_instruction instruction,
                                  stc_buffer_slice slice);

// Emits the handle's WAIT or FINISH, if it is a handle, and leaves it none.
void stc_emit_wait(stc_emitter *emitter, stc_work_handle *handle);

#endif
