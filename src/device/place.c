// Gives every value of an executable its memory: an argument, the memory of an operand that dies at
// the same step, or a place in one of the blocks.
#include "device/executable.h"

#include "graph/arena.h"

// What is known of a value that is its own storage. Time counts steps, and each phase ends with
// one more tick, for its output copies.
typedef struct live_range {
    bool made; // a step writes it
    int first;
    int last;
    stc_phase first_phase;
    stc_phase last_phase;
    int owner; // the value whose memory it has taken, or 0
} live_range;

typedef struct placer {
    stc_executable *executable;
    const stc_graph *graph;
    const stc_compile_options *options;
    live_range *ranges; // by value index
} placer;

// The storage that a step reads and writes.
typedef struct operands {
    int reads[STC_MAX_OPERANDS + 1];
    int read_count;
    int writes[2 * STC_MAX_OPERANDS + 1];
    int write_count;
} operands;

static int storage_of(const placer *p, stc_value value) {
    return stc_storage_index(p->graph, value);
}

static int64_t bytes_of(const placer *p, int id) {
    return stc_type_bytes(p->graph->values.items[id].type);
}

static operands operands_of(const placer *p, const stc_step *step) {
    const stc_node *node = step->node;
    operands o = {0};
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i].id)
            o.reads[o.read_count++] = storage_of(p, node->inputs[i]);
        if (node->inputs[i].id && node->op->updates >> i & 1U)
            o.writes[o.write_count++] = storage_of(p, node->inputs[i]);
    }
    for (int i = 0; i < node->output_count; i++)
        o.writes[o.write_count++] = storage_of(p, i ? node->outputs[i] : step->result);
    if (step->fusion == STC_FUSE_ACTIVATION)
        o.writes[o.write_count++] = stc_index(p->graph, step->extra);
    else if (step->fusion != STC_FUSE_NOTHING)
        o.reads[o.read_count++] = storage_of(p, step->extra);
    return o;
}

static void touch(const placer *p, int id, int time, stc_phase phase, bool writing) {
    live_range *l = &p->ranges[id];
    if (writing && !l->made)
        *l = (live_range){.made = true, .first = time, .first_phase = phase};
    if (time >= l->last) {
        l->last = time;
        l->last_phase = phase;
    }
}

static void find_live_ranges(const placer *p) {
    const stc_executable *executable = p->executable;
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
        for (int s = executable->start[phase]; s < executable->start[phase + 1]; s++) {
            operands o = operands_of(p, &executable->steps[s]);
            for (int i = 0; i < o.read_count; i++)
                touch(p, o.reads[i], s + (int)phase, phase, false);
            for (int i = 0; i < o.write_count; i++)
                touch(p, o.writes[i], s + (int)phase, phase, true);
        }
    }
}

// A result is written straight into its argument if it is made in the argument's phase and has no
// other.
static void assign_arguments(const placer *p, stc_heap *heap) {
    stc_executable *executable = p->executable;
    for (int i = 0; i < p->options->argument_count; i++) {
        const stc_argument *argument = &p->options->arguments[i];
        int index = STC_FIRST_VALUE_ARGUMENT + i;
        int id = storage_of(p, argument->value);
        const live_range *l = &p->ranges[id];
        executable->arguments[index].bytes = bytes_of(p, stc_index(p->graph, argument->value));
        bool computed = p->graph->values.items[id].node >= 0 && l->made;
        if (!argument->result || (computed && l->first_phase == argument->phase &&
                                  executable->places[id].argument < 0)) {
            executable->places[id].argument = index;
        } else {
            STC_PUSH(heap, &executable->output_copies,
                     (stc_output_copy){argument->value, index, argument->phase});
            touch(p, id, executable->start[argument->phase + 1] + (int)argument->phase,
                  argument->phase, false);
        }
    }
}

static int owner_of(const placer *p, int id) {
    return p->ranges[id].owner ? p->ranges[id].owner : id;
}

// Lets `id`, made at this step, take the memory of `donor` if nothing needs that any more.
static bool take_over(const placer *p, const operands *o, int id, int donor) {
    const stc_place *places = p->executable->places;
    live_range *taker = &p->ranges[id];
    live_range *owner = &p->ranges[owner_of(p, donor)];
    int reads = 0;
    for (int i = 0; i < o->read_count; i++)
        reads += o->reads[i] == donor;
    if (reads > 1 || places[id].argument >= 0 || places[donor].argument >= 0 || !owner->made ||
        p->ranges[donor].last != taker->first || bytes_of(p, id) != bytes_of(p, donor))
        return false;
    if (p->options->retain && owner->first_phase != taker->first_phase)
        return false;
    taker->owner = owner_of(p, donor);
    owner->last = taker->last;
    owner->last_phase = taker->last_phase;
    return true;
}

static void overwrite_dead_operands(const placer *p, const stc_step *step) {
    const stc_node *node = step->node;
    if (!node->output_count)
        return;
    operands o = operands_of(p, step);
    int result = storage_of(p, step->result);
    bool done = false;
    for (int i = 0; !done && i < node->input_count; i++)
        if (node->inputs[i].id && node->op->overwrites >> i & 1U)
            done = take_over(p, &o, result, storage_of(p, node->inputs[i]));
    if (step->fusion == STC_FUSE_ACTIVATION)
        take_over(p, &o, stc_index(p->graph, step->extra), result);
}

static int block_of(const live_range *l) {
    if (l->first_phase == l->last_phase)
        return STC_BLOCK_SCRATCH;
    if (l->first_phase == STC_PHASE_INPUT)
        return STC_BLOCK_LEFT_FOR_WEIGHT;
    return l->last_phase == STC_PHASE_INPUT ? STC_BLOCK_SAVED_FOR_INPUT
                                            : STC_BLOCK_SAVED_FOR_WEIGHT;
}

static stc_status pack_block(const placer *p, int block, stc_lifetime *lifetimes, int *ids) {
    stc_executable *executable = p->executable;
    int count = 0;
    for (int id = 1; id < p->graph->values.count; id++) {
        const live_range *l = &p->ranges[id];
        if (l->made && !l->owner && executable->places[id].argument < 0 && block_of(l) == block) {
            ids[count] = id;
            lifetimes[count++] =
                (stc_lifetime){.bytes = bytes_of(p, id), .first = l->first, .last = l->last};
        }
    }
    STC_TRY(stc_arena_pack(lifetimes, count, &executable->arguments[block].bytes));
    for (int i = 0; i < count; i++)
        executable->places[ids[i]] = (stc_place){block, lifetimes[i].offset};
    return STC_OK;
}

static stc_status record_use(const placer *p, int id, stc_phase phase, bool writing) {
    int argument = p->executable->places[id].argument;
    if (argument < 0) {
        STC_REQUIRE(p->graph->values.items[id].node >= 0, "an input of %s has no memory",
                    stc_type_describe(p->graph->values.items[id].type).text);
        return STC_OK; // a phony
    }
    p->executable->arguments[argument].touched |= 1U << phase;
    p->executable->arguments[argument].written |= (unsigned)writing << phase;
    return STC_OK;
}

static stc_status record_uses(const placer *p) {
    const stc_executable *executable = p->executable;
    for (stc_phase phase = 0; phase < STC_PHASE_COUNT; phase++) {
        for (int s = executable->start[phase]; s < executable->start[phase + 1]; s++) {
            operands o = operands_of(p, &executable->steps[s]);
            for (int i = 0; i < o.read_count; i++)
                STC_TRY(record_use(p, o.reads[i], phase, false));
            for (int i = 0; i < o.write_count; i++)
                STC_TRY(record_use(p, o.writes[i], phase, true));
        }
    }
    for (int i = 0; i < executable->output_copies.count; i++) {
        const stc_output_copy *output_copy = &executable->output_copies.items[i];
        STC_TRY(record_use(p, storage_of(p, output_copy->value), output_copy->phase, false));
        executable->arguments[output_copy->argument].touched |= 1U << output_copy->phase;
        executable->arguments[output_copy->argument].written |= 1U << output_copy->phase;
    }
    return STC_OK;
}

static stc_status place(placer *p, stc_heap *heap, stc_heap *scratch) {
    stc_executable *executable = p->executable;
    int value_count = p->graph->values.count;
    executable->argument_count = STC_FIRST_VALUE_ARGUMENT + p->options->argument_count;
    executable->arguments = STC_NEW(heap, stc_argument_use, executable->argument_count);
    executable->places = STC_NEW(heap, stc_place, value_count);
    p->ranges = STC_NEW(scratch, live_range, value_count);
    stc_lifetime *lifetimes = STC_NEW(scratch, stc_lifetime, value_count);
    int *ids = STC_NEW(scratch, int, value_count);
    if (!executable->arguments || !executable->places || !p->ranges || !lifetimes || !ids)
        return stc_out_of_memory();
    for (int id = 0; id < value_count; id++)
        executable->places[id].argument = -1;

    find_live_ranges(p);
    assign_arguments(p, heap);
    STC_TRY(stc_heap_status(heap));
    for (int s = 0; s < executable->start[STC_PHASE_COUNT]; s++)
        overwrite_dead_operands(p, &executable->steps[s]);
    for (int block = 0; block < STC_FIRST_VALUE_ARGUMENT; block++)
        STC_TRY(pack_block(p, block, lifetimes, ids));
    for (int id = 1; id < value_count; id++)
        executable->places[id] = executable->places[owner_of(p, id)];
    return record_uses(p);
}

stc_status stc_place_values(stc_executable *executable, const stc_compile_options *options,
                            stc_heap *heap) {
    placer p = {.executable = executable, .graph = executable->graph, .options = options};
    stc_heap scratch = {0};
    stc_status status = place(&p, heap, &scratch);
    stc_heap_clear(&scratch);
    return status;
}
