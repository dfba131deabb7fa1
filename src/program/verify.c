#include "program/verify.h"

#include <string.h>

static bool is_post(const stc_instruction *instruction) {
    return instruction->opcode == STC_DO_SEND || instruction->opcode == STC_DO_RECEIVE;
}

static stc_status refuse(int rank, const stc_rank_program *own, int at, const char *fault) {
    const stc_instruction *instruction = &own->instructions.items[at];
    return stc_fail(
        STC_FAILED,
        "the program is unsound: instruction %d of rank %d (stage %d, micro-batch %d) %s", at, rank,
        instruction->stage, instruction->micro_batch, fault);
}

// ---- Progress ----

// A rank under the strictest transport. Its queue is transfers `completed` to `posted` - 1.
typedef struct walker {
    const stc_rank_program *program;
    int next;
    int *posts; // by transfer: the instruction that posted it
    int posted;
    int completed;
} walker;

static const stc_instruction *queue_head(const walker *w) {
    return w->completed < w->posted ? &w->program->instructions.items[w->posts[w->completed]]
                                    : NULL;
}

// Runs a rank up to a wait for a transfer that is not complete.
static stc_status walk(walker *w, int rank, int ranks, bool *moved) {
    for (; w->next < w->program->instructions.count; w->next++, *moved = true) {
        const stc_instruction *instruction = &w->program->instructions.items[w->next];
        if (instruction->opcode == STC_DO_WAIT && instruction->transfer >= w->completed)
            break;
        if (!is_post(instruction))
            continue;
        if (instruction->transfer != w->posted || w->posted == w->program->needs.transfers ||
            instruction->peer < 0 || instruction->peer >= ranks || instruction->peer == rank)
            return refuse(rank, w->program, w->next,
                          "posts a transfer out of turn, or to no other rank");
        w->posts[w->posted++] = w->next;
    }
    return STC_OK;
}

// Completes transfers while the head of the rank's queue is also at the head of its peer's.
static stc_status complete(walker *walkers, int rank, bool *moved) {
    walker *w = &walkers[rank];
    for (const stc_instruction *own; (own = queue_head(w)); *moved = true) {
        walker *peer = &walkers[own->peer];
        const stc_instruction *other = queue_head(peer);
        if (!other || other->peer != rank || other->opcode == own->opcode)
            break;
        if (other->subject != own->subject || other->micro_batch != own->micro_batch ||
            peer->program->arguments.items[other->first_argument].bytes !=
                w->program->arguments.items[own->first_argument].bytes)
            return refuse(rank, w->program, w->posts[w->completed],
                          "meets a transfer of something else");
        w->completed++;
        peer->completed++;
    }
    return STC_OK;
}

static stc_status verify_progress(const stc_program *program, stc_heap *heap) {
    walker *walkers = STC_NEW(heap, walker, program->rank_count);
    for (int rank = 0; walkers && rank < program->rank_count; rank++)
        walkers[rank] = (walker){.program = &program->ranks[rank],
                                 .posts = STC_NEW(heap, int, program->ranks[rank].needs.transfers)};
    if (!walkers || heap->failed)
        return stc_out_of_memory();
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < program->rank_count; rank++) {
            STC_TRY(walk(&walkers[rank], rank, program->rank_count, &moved));
            STC_TRY(complete(walkers, rank, &moved));
        }
    }
    for (int rank = 0; rank < program->rank_count; rank++)
        if (walkers[rank].next < program->ranks[rank].instructions.count)
            return refuse(rank, &program->ranks[rank], walkers[rank].next,
                          "waits for ever: a deadlock");
    return STC_OK;
}

// ---- Memory ----

// It follows one of the two spaces that hold buffers.
typedef struct memory_checker {
    const stc_rank_program *program;
    stc_space space;
    int *in_flight; // the instructions that opened transfers and collectives not yet closed
    int in_flight_count;
    const stc_buffer_slice *
        *intact; // the buffers that hold what was last written to them, by offset
    int intact_count;
    bool *written; // by buffer
} memory_checker;

static bool is_copy(stc_opcode opcode) {
    return opcode == STC_DO_COPY || opcode == STC_DO_ASYNC_COPY || opcode == STC_DO_H2D ||
           opcode == STC_DO_D2H;
}

static bool disturbs_transfer(const memory_checker *a, const stc_buffer_slice *slice) {
    for (int i = 0; i < a->in_flight_count; i++) {
        const stc_instruction *opener = &a->program->instructions.items[a->in_flight[i]];
        for (int j = 0; j < opener->argument_count; j++) {
            const stc_buffer_slice *carried =
                &a->program->arguments.items[opener->first_argument + j];
            if (stc_slices_conflict(slice, carried))
                return true;
        }
    }
    return false;
}

// The first intact argument that ends after `offset`.
static int intact_from(const memory_checker *a, int64_t offset) {
    int low = 0;
    for (int high = a->intact_count; low < high;) {
        int middle = low + (high - low) / 2;
        if (a->intact[middle]->offset + a->intact[middle]->bytes > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool is_intact(const memory_checker *a, const stc_buffer_slice *slice) {
    int at = intact_from(a, slice->offset);
    return at < a->intact_count && a->intact[at]->allocation == slice->allocation &&
           a->intact[at]->offset <= slice->offset &&
           slice->offset + slice->bytes <= a->intact[at]->offset + a->intact[at]->bytes;
}

static void overwrite(memory_checker *a, const stc_buffer_slice *slice) {
    int first = intact_from(a, slice->offset);
    int end = first;
    while (end < a->intact_count && stc_slices_conflict(a->intact[end], slice))
        end++;
    memmove(&a->intact[first + 1], &a->intact[end],
            (size_t)(a->intact_count - end) * sizeof *a->intact);
    a->intact[first] = slice;
    a->intact_count += 1 - (end - first);
}

// What is wrong with an instruction's arguments, or NULL.
static const char *check_arguments(memory_checker *a, const stc_instruction *instruction) {
    const stc_buffer_slice *arguments = &a->program->arguments.items[instruction->first_argument];
    for (int i = 0; i < instruction->argument_count; i++) {
        const stc_buffer_slice *slice = &arguments[i];
        if (slice->offset < 0 ||
            slice->offset + slice->bytes > a->program->needs.bytes[slice->space])
            return "reaches outside its rank's memory";
        if (stc_space_is_host(slice->space) && !is_copy(instruction->opcode))
            return "works on host memory";
        if (disturbs_transfer(a, slice))
            return "touches memory that a transfer is still using";
        if (slice->space != a->space || !slice->bytes)
            continue;
        // Only a buffer's first write makes it anew. A later one changes it in place.
        if (slice->writes && !(slice->allocation && a->written[slice->allocation])) {
            overwrite(a, slice);
            a->written[slice->allocation] = true;
        } else if (slice->allocation && !is_intact(a, slice)) {
            return "reads a buffer that is unwritten or overwritten";
        }
    }
    for (int i = 0; i < instruction->argument_count; i++)
        if (arguments[i].space == a->space && arguments[i].allocation && arguments[i].bytes &&
            !is_intact(a, &arguments[i]))
            return "has two arguments in one place";
    return NULL;
}

static bool end_in_flight(memory_checker *a, int opener) {
    for (int i = 0; i < a->in_flight_count; i++) {
        if (a->in_flight[i] == opener) {
            a->in_flight[i] = a->in_flight[--a->in_flight_count];
            return true;
        }
    }
    return false;
}

static stc_status verify_memory(const stc_rank_program *own, int rank, stc_space space,
                                stc_heap *heap) {
    stc_heap_clear(heap);
    memory_checker a = {
        .program = own,
        .space = space,
        .in_flight = STC_NEW(heap, int, own->instructions.count),
        .intact = STC_NEW(heap, const stc_buffer_slice *, own->arguments.count + 1),
        .written = STC_NEW(heap, bool, own->arguments.count + 1),
    };
    if (!a.in_flight || !a.intact || !a.written)
        return stc_out_of_memory();
    for (int at = 0; at < own->instructions.count; at++) {
        const stc_instruction *instruction = &own->instructions.items[at];
        const char *fault = NULL;
        if (instruction->opcode == STC_DO_WAIT || instruction->opcode == STC_DO_FINISH ||
            instruction->opcode == STC_DO_WAIT_COPY)
            fault = end_in_flight(&a, instruction->opener) ? NULL : "waits for no open transfer";
        else if (instruction->argument_count)
            fault = check_arguments(&a, instruction);
        if (fault)
            return refuse(rank, own, at, fault);
        if (is_post(instruction) || instruction->opcode == STC_DO_START ||
            instruction->opcode == STC_DO_ASYNC_COPY)
            a.in_flight[a.in_flight_count++] = at;
    }
    return a.in_flight_count ? refuse(rank, own, a.in_flight[0], "is never waited for") : STC_OK;
}

stc_status stc_program_verify(const stc_program *program) {
    stc_heap heap = {0};
    stc_status status = verify_progress(program, &heap);
    for (int rank = 0; !status && rank < program->rank_count; rank++) {
        const stc_rank_program *own = &program->ranks[rank];
        status = verify_memory(own, rank, STC_SPACE_ACTIVATIONS, &heap);
        if (!status && own->needs.bytes[STC_SPACE_OFFLOADED_ACTIVATIONS])
            status = verify_memory(own, rank, STC_SPACE_OFFLOADED_ACTIVATIONS, &heap);
    }
    stc_heap_clear(&heap);
    return status;
}
