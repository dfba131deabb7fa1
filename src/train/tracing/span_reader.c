#include "train/tracing/span_reader.h"

stc_span_reader stc_span_reader_of(const stc_executor *executor, const stc_invocation *invocation) {
    return (stc_span_reader){.executor = executor,
                             .invocation = invocation,
                             .at =
                                 stc_cursor_of(invocation->program, executor->mesh.pipeline->rank)};
}

static stc_span with_times(const stc_span_reader *reader, stc_span span, int number) {
    stc_time_range *times = stc_executor_times(reader->executor, reader->invocation);
    if (times) {
        span.start = times[number].start;
        span.end = times[number].end;
        times[number] = (stc_time_range){0};
    }
    return span;
}

// Of the shape that ran, which may have fewer than the program allows for. NULL after its last.
static const stc_exchange_attributes *next_collective(stc_span_reader *reader,
                                                      const stc_instruction *run) {
    const stc_group *replicas = reader->executor->mesh.data;
    const stc_compiled_model *compiled =
        stc_invocation_micro_batch(reader->invocation, run->micro_batch, replicas->rank,
                                   replicas->size)
            ->compiled;
    if (!compiled)
        return NULL;
    const stc_executable *executable = &compiled->executables[run->subject];
    int first = executable->start[run->phase], end = executable->start[run->phase + 1];
    const stc_exchange_attributes *found = NULL;
    while (!found && first + reader->next_step < end)
        found = stc_collective_of(&executable->steps[first + reader->next_step++]);
    return found;
}

static stc_span_kind kind_of(const stc_exchange_attributes *collective) {
    if (collective->label.collective == STC_ALL_REDUCE)
        return STC_SPAN_ALL_REDUCE;
    if (collective->label.collective == STC_REDUCE_SCATTER)
        return STC_SPAN_REDUCE_SCATTER;
    return collective->gathers ? STC_SPAN_ALL_GATHER : STC_SPAN_ALL_TO_ALL;
}

static stc_span next_collective_span(stc_span_reader *reader) {
    static const stc_span_kind phases[] = {[STC_PHASE_FORWARD] = STC_SPAN_FORWARD,
                                           [STC_PHASE_INPUT] = STC_SPAN_INPUT_GRADIENT,
                                           [STC_PHASE_WEIGHT] = STC_SPAN_WEIGHT_GRADIENT};
    stc_instruction run = stc_instruction_at(&reader->at);
    int number = run.collective_span + run.collectives - reader->collectives_left--;
    const stc_exchange_attributes *collective = next_collective(reader, &run);
    if (!collective)
        return (stc_span){0};
    bool reruns = run.phase == STC_PHASE_FORWARD && run.recomputing;
    stc_span span = {.kind = kind_of(collective),
                     .stage = run.stage,
                     .micro_batch = run.micro_batch,
                     .peer = -1,
                     .during = reader->action,
                     .unit = -1,
                     .layer = run.subject,
                     .last_layer = -1,
                     .axis = collective->axis.name,
                     .phase = reruns ? STC_SPAN_RECOMPUTE : phases[run.phase]};
    return with_times(reader, span, number);
}

stc_span stc_next_span(stc_span_reader *reader) {
    while (!reader->collectives_left) {
        if (!stc_next_instruction(&reader->at))
            return (stc_span){0};
        stc_instruction instruction = stc_instruction_at(&reader->at);
        if (instruction.opcode == STC_DO_BEGIN)
            reader->action = instruction.label.kind;
        reader->collectives_left = instruction.collectives;
        reader->next_step = 0;
        if (instruction.span >= 0 && stc_opens_span(instruction.opcode))
            return with_times(reader, stc_span_of(&instruction), instruction.span);
    }
    return next_collective_span(reader);
}
