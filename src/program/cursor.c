#include "program/cursor.h"

bool stc_next_section(stc_cursor *at) {
    const stc_listing *listing = at->listing;
    if (at->next_section == listing->loop_end && at->repeats < listing->repeats) {
        at->next_section = listing->loop_first;
        at->repeats++;
    }
    if (at->next_section == listing->sections.count)
        return false;
    at->before += at->section ? (int)at->section->instruction_count : 0;
    at->section = listing->sections.items[at->next_section++];
    at->index = 0;
    at->origin.staging += at->section->step.staging;
    at->origin.micro_batch += at->section->step.micro_batch;
    at->origin.span += at->section->step.span;
    at->origin.allocation += at->section->step.allocation;
    return true;
}
