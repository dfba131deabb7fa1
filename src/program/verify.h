// The verifier takes nothing from lowering on trust. It proves of a program that:
//
// - it finishes under the strictest transport, where sends are unbuffered and untagged, and all of
//   a rank's transfers run one at a time in the order of posting;
// - the two sides of each transfer agree, and each side is waited for before its handle is reused;
// - no instruction touches memory that a transfer or a collective is still using;
// - whatever an instruction reads among the activations has been written, and not overwritten;
// - every argument lies within what the rank will allocate.
//
// Collectives cannot deadlock: they run among replicas, which all have the same instructions.
#ifndef STC_PROGRAM_VERIFY_H
#define STC_PROGRAM_VERIFY_H

#include "program/memory_meter.h"
#include "program/program.h"

STC_MUST_USE stc_status stc_program_verify(const stc_program *program, stc_memory_meter *meter);

#endif
