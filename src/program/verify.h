// The verifier takes nothing from lowering on trust. It proves of a program that:
//
// - it finishes under the strictest transport, where sends are unbuffered and untagged, and all of
//   a rank's transfers run one at a time in the order of posting;
// - the two sides of each transfer agree, and each side is waited for before its handle is reused;
// - no instruction touches memory that a transfer or a collective is still using;
// - whatever an instruction reads among the activations has been written, and not overwritten;
// - every argument lies within what the rank will allocate;
// - every rank of a group meets the same collectives in the same order, the layers' and FSDP's.
//
// A group's ranks have the same instructions, so for the last it is enough that they skip alike. No
// collective among replicas has a condition that can differ among them. Nor does it depend on one
// that does: whatever is read has been written in every case in which its reader runs, and the two
// sides of a transfer and their waits have one condition.
#ifndef STC_PROGRAM_VERIFY_H
#define STC_PROGRAM_VERIFY_H

#include "model/signature.h"
#include "program/memory_meter.h"
#include "program/program.h"

STC_MUST_USE stc_status stc_program_verify(const stc_program *program, stc_memory_meter *meter);

// A program serves several shapes, so the rest is proved for each round of a batch: that two
// replicas' shapes have the same collectives, if they have any among replicas. NULL is a
// micro-batch that does not run.
STC_MUST_USE stc_status stc_verify_round(const stc_model_signature *first,
                                         const stc_model_signature *other);

#endif
