// Writes a plan, instruction by instruction. Like a graph it remembers a failure, which
// stc_emitter_end reports.
#ifndef STC_PIPE_EMITTER_H
#define STC_PIPE_EMITTER_H

#include "graph/arena.h"
#include "pipe/deployment.h"

typedef STC_LIST(stc_lifetime) stc_lifetimes;

typedef struct stc_emitter {
    stc_heap heap; // for whatever only lowering needs
    stc_plan *plan;
    stc_lifetimes (*buffers)[2]; // by rank, on the device and on the host; time counts instructions
    int workers;
    bool accelerated;
} stc_emitter;

// A transfer or a collective that is in flight.
typedef struct stc_ticket {
    int rank;
    int instruction; // counted from 1, so that zero is no ticket
} stc_ticket;

// Call stc_emitter_end even if this fails.
STC_MUST_USE stc_status stc_emitter_start(stc_emitter *emitter,
                                          const stc_deployment_options *options,
                                          stc_plan *out_plan);

// Takes the status of the lowering. If all is well it gives the buffers their addresses and
// verifies the plan, and otherwise it leaves the plan empty.
STC_MUST_USE stc_status stc_emitter_end(stc_emitter *emitter, stc_status status);

// A new buffer among the activations, for the rank's next instruction to write. It lives until the
// last instruction that names it.
stc_operand stc_emit_buffer(stc_emitter *emitter, int rank, int64_t bytes);

// The same for what belongs to a unit. Units differ in size and few are in use at once, so such a
// buffer may take the place of a larger one.
stc_operand stc_emit_unit_buffer(stc_emitter *emitter, int rank, int64_t bytes);

// Copies an operand to another place, or to a new buffer on the other side of the bus.
void stc_emit_copy(stc_emitter *emitter, int rank, stc_instruction about, stc_operand from,
                   stc_operand to);
stc_operand stc_emit_move(stc_emitter *emitter, int rank, stc_instruction about, stc_operand from);

// A unit's operand if it is on the device, and otherwise a copy that is.
stc_operand stc_emit_fetch(stc_emitter *emitter, int rank, stc_instruction about,
                           stc_operand operand);

// A FEED or a DRAIN of the signal in `about`.
void stc_emit_feed_or_drain(stc_emitter *emitter, int rank, stc_instruction about,
                            stc_operand operand);

void stc_emit_clear(stc_emitter *emitter, int rank, stc_instruction about, stc_operand operand);

// A CALL or a START of the routine in `about`, with an operand for each of its program's ports.
stc_ticket stc_emit_routine(stc_emitter *emitter, int rank, stc_instruction about,
                            const stc_program *program, const stc_operand *operands);

// Adds an operand to the rank's next instruction, and then the instruction.
void stc_emit_operand(stc_emitter *emitter, int rank, stc_operand operand, bool writes);
void stc_emit(stc_emitter *emitter, int rank, stc_instruction instruction);

// Notes what a RUN's program needs beyond its operands.
void stc_emit_needs(stc_emitter *emitter, int rank, int arguments, stc_workspace workspace);

// Adds a span for the stage and micro-batch of `about`, and returns its number.
int stc_emit_span(stc_emitter *emitter, int rank, stc_span_kind kind, const stc_instruction *about);

// Posts a SEND or a RECEIVE. Post both sides of every transfer together, so that all ranks have
// their transfers in one global order.
stc_ticket stc_emit_post(stc_emitter *emitter, int rank, stc_instruction instruction,
                         stc_operand operand);

// Emits the ticket's WAIT or FINISH, if it is a ticket, and leaves it none.
void stc_emit_wait(stc_emitter *emitter, stc_ticket *ticket);

#endif
