#include "model/partition/dtensor.h"

#include "base/integer.h"
#include "model/partition/mappings.h"
#include "ops/pieces.h"

#include <stagecoach/ops.h>

// ---- Shapes ----

const stc_parameter_placement *stc_placement_of(const stc_partitioner *p, const stc_dtensor *x) {
    bool placed = x->how.kind == STC_PARAMETER && stc_slices_of(x->parameter, p->mesh) > 1;
    return placed ? &x->parameter->options.placement : NULL;
}

stc_distribution stc_by_rows(stc_distribution_kind kind, stc_type whole, int parts) {
    return (stc_distribution){
        .kind = kind, .parts = kind == STC_BY_CHANNELS ? parts : 0, .tokens = stc_type_rows(whole)};
}

static int token_parts(const stc_partitioner *p, stc_distribution how) {
    return p->cp.size * (how.kind == STC_BY_SEQUENCE ? p->tp.size : 1);
}

static int64_t padded_tokens(const stc_partitioner *p, stc_distribution how) {
    return stc_round_up(how.tokens, p->exact ? p->mesh.slices : p->cp.size * p->tp.size);
}

bool stc_has_padding(const stc_partitioner *p, stc_distribution how) {
    return padded_tokens(p, how) > how.tokens;
}

int64_t stc_local_tokens(const stc_partitioner *p, stc_distribution how) {
    return padded_tokens(p, how) / token_parts(p, how);
}

int stc_local_chunks(const stc_partitioner *p, stc_distribution how) {
    return p->exact ? p->mesh.slices / token_parts(p, how) : 1;
}

bool stc_can_distribute(const stc_partitioner *p, stc_type whole, stc_distribution how) {
    int64_t elements = stc_type_elements(whole), last = stc_type_columns(whole);
    if (!elements || elements % how.tokens)
        return false;
    int64_t width = elements / how.tokens;
    if (how.kind != STC_BY_CHANNELS)
        return width == 1 || width % last == 0;
    int64_t pieces = (int64_t)how.parts * stc_channel_slices(p);
    return width % pieces == 0 && (last == width || (how.parts == 1 && width / pieces % last == 0));
}

stc_type stc_distributed_type(const stc_partitioner *p, stc_type whole, stc_distribution how) {
    int64_t tokens = stc_local_tokens(p, how), last = stc_type_columns(whole);
    int64_t width = stc_type_elements(whole) / how.tokens;
    if (width % last)
        return STC_TYPE(whole.dtype, 1, tokens);
    int64_t own = how.kind == STC_BY_CHANNELS ? width / p->tp.size : width;
    int64_t columns = last == width ? own : last;
    return STC_TYPE(whole.dtype, 1, tokens * own / columns, columns);
}

stc_value stc_resize(stc_graph *graph, stc_value x, int axis, int64_t count, double padding) {
    stc_type more = stc_value_type(graph, x);
    more.shape[axis] = count - more.shape[axis];
    if (more.shape[axis] > 0)
        return stc_concatenate(graph, x, stc_fill(graph, more, padding), axis);
    return more.shape[axis] ? stc_slice(graph, x, axis, 0, count) : x;
}

// ---- Parameters ----

stc_value stc_local_parameter(stc_partitioner *p, stc_dtensor x, unsigned axes) {
    stc_value value = x.value;
    if (!stc_info(p->graph, value)->differentiable)
        return value;

    if (x.parameter->options.ignored)
        value = stc_accumulate_apart(p, value);
    else if (!(x.leaves_shares && axes & STC_ALONG_CP))
        value = stc_count_on_first(p, value);
    if (!x.leaves_shares)
        value = stc_copy_to_ranks(p, value, axes & STC_ALONG_CP);
    return stc_placement_of(p, &x) ? value : stc_copy_to_ranks(p, value, axes & STC_ALONG_TP);
}

static stc_value gather_parameter(stc_partitioner *p, stc_dtensor x) {
    const stc_parameter_placement *placement = stc_placement_of(p, &x);
    stc_value value = stc_local_parameter(p, x, 0);
    if (!placement)
        return value;
    stc_type type = stc_value_type(p->graph, value);
    int64_t outer = placement->parts * stc_entries_before(type, placement->axis);
    type.shape[placement->axis] *= p->tp.size;
    value = stc_gather_from_ranks(p->graph, p->tp, value, outer, type);
    return stc_resize(p->graph, value, 0, x.whole.shape[0], 0);
}

stc_value stc_shared_operand(stc_partitioner *p, stc_dtensor x, unsigned axes) {
    if (!x.value.id)
        return STC_ABSENT;
    if (x.how.kind == STC_PARAMETER && stc_slices_of(x.parameter, p->mesh) <= 1)
        return stc_local_parameter(p, x, axes);
    return stc_copy_to_ranks(p, stc_whole_value(p, x), axes);
}

stc_value stc_channel_operand(stc_partitioner *p, stc_dtensor x, stc_distribution tokens) {
    if (!x.value.id || tokens.kind != STC_BY_CHANNELS)
        return stc_shared_operand(
            p, x, STC_ALONG_CP | (tokens.kind == STC_BY_SEQUENCE ? STC_ALONG_TP : 0));
    const stc_parameter_placement *placement = stc_placement_of(p, &x);
    if (placement && placement->parts == tokens.parts && !placement->padded &&
        !stc_has_added_rows(&x))
        return stc_local_parameter(p, x, STC_ALONG_CP);
    stc_type type = STC_TYPE(x.whole.dtype, x.whole.shape[0] / p->tp.size);
    stc_value own =
        stc_scatter_to_ranks(p->graph, p->tp, stc_whole_value(p, x), tokens.parts, type);
    return stc_copy_to_ranks(p, own, STC_ALONG_CP);
}

// ---- Redistributing. Every way leads through a division by context. ----

static bool is_same(stc_distribution a, stc_distribution b) {
    return a.kind == b.kind && a.parts == b.parts && a.tokens == b.tokens && a.padding == b.padding;
}

stc_dtensor stc_replicated(const stc_partitioner *p, stc_value value) {
    return (stc_dtensor){.value = value, .whole = stc_value_type(p->graph, value)};
}

static stc_distribution with_kind(stc_distribution how, stc_distribution_kind kind) {
    return (stc_distribution){.kind = kind, .tokens = how.tokens, .padding = how.padding};
}

static stc_type as_tokens(stc_dtensor x, int64_t tokens, int64_t count) {
    return STC_TYPE(x.whole.dtype, count, stc_type_elements(x.whole) / tokens);
}

static stc_value replicate(stc_partitioner *p, stc_dtensor x) {
    if (x.how.kind == STC_PARAMETER)
        return gather_parameter(p, x);
    if (x.how.kind == STC_PARTIAL) {
        stc_value sum =
            x.varies & STC_ALONG_TP ? stc_reduce_from_ranks(p->graph, p->tp, x.value) : x.value;
        return stc_reduce_from_ranks(p->graph, p->cp, sum);
    }
    stc_value own = stc_redistribute(p, x, with_kind(x.how, STC_BY_CONTEXT)).value;
    stc_type padded = as_tokens(x, x.how.tokens, padded_tokens(p, x.how));
    stc_value all = stc_gather_from_ranks(p->graph, p->cp, own, 1, padded);
    return stc_reshape(p->graph, stc_resize(p->graph, all, 0, x.how.tokens, 0), x.whole);
}

static stc_value divide_by_context(stc_partitioner *p, stc_dtensor x, stc_distribution how) {
    stc_type type = stc_distributed_type(p, x.whole, how);
    if (is_same(with_kind(x.how, STC_BY_CONTEXT), how) && x.how.kind >= STC_BY_SEQUENCE) {
        int64_t outer = x.how.kind == STC_BY_CHANNELS ? stc_local_tokens(p, how) * x.how.parts : 1;
        return stc_gather_from_ranks(p->graph, p->tp, x.value, outer, type);
    }
    stc_value all =
        stc_reshape(p->graph, stc_whole_value(p, x), as_tokens(x, how.tokens, how.tokens));
    all = stc_resize(p->graph, all, 0, padded_tokens(p, how), how.padding);
    return stc_scatter_to_ranks(p->graph, p->cp, all, 1, type);
}

static stc_value divide(stc_partitioner *p, stc_dtensor x, stc_distribution how) {
    stc_type type = stc_distributed_type(p, x.whole, how);
    if (how.kind == STC_BY_CONTEXT)
        return divide_by_context(p, x, how);
    if (how.kind == STC_GATHERED) {
        stc_value own = stc_redistribute(p, x, with_kind(how, STC_BY_SEQUENCE)).value;
        stc_value all = stc_all_gather_to_ranks(p->graph, p->tp, own, type);

        // The backward gathers it again, so that a rank saves only its own tokens.
        if (all.id && p->tp.size > 1)
            stc_info(p->graph, all)->recomputed = true;
        return all;
    }
    stc_value tokens = stc_redistribute(p, x, with_kind(how, STC_BY_CONTEXT)).value;
    int64_t outer = how.kind == STC_BY_CHANNELS ? stc_local_tokens(p, how) * how.parts : 1;
    return stc_scatter_to_ranks(p->graph, p->tp, tokens, outer, type);
}

stc_dtensor stc_redistribute(stc_partitioner *p, stc_dtensor x, stc_distribution how) {
    if (!x.value.id || is_same(x.how, how))
        return x;

    // The readers of one gathered value would add their shares of its gradient before the ranks do.
    bool shareable = !p->exact || how.kind != STC_GATHERED;
    for (int i = 0; shareable && i < p->done.count; i++) {
        stc_redistribution known = p->done.items[i];
        if (known.from.id == x.value.id && is_same(known.to.how, how) &&
            stc_type_equal(known.to.whole, x.whole))
            return known.to;
    }
    stc_dtensor y = {.value = how.kind == STC_REPLICATED ? replicate(p, x) : divide(p, x, how),
                     .whole = x.whole,
                     .how = how};
    STC_PUSH(p->heap, &p->done, (stc_redistribution){x.value, y});
    return y;
}

stc_value stc_with_clean_padding(stc_partitioner *p, stc_dtensor x) {
    if (!stc_has_padding(p, x.how))
        return x.value;
    stc_graph *graph = p->graph;
    stc_distribution how = {.kind =
                                x.how.kind == STC_BY_SEQUENCE ? STC_BY_SEQUENCE : STC_BY_CONTEXT,
                            .tokens = x.how.tokens};
    stc_dtensor ones = stc_replicated(p, stc_fill(graph, STC_TYPE(STC_U8, how.tokens, 1), 1));
    stc_value tokens =
        stc_reshape(graph, x.value, STC_TYPE(x.whole.dtype, 1, stc_local_tokens(p, how), -1));
    tokens = stc_where(graph, stc_redistribute(p, ones, how).value, tokens,
                       stc_scalar_like(graph, tokens, 0));
    return stc_reshape(graph, tokens, stc_value_type(graph, x.value));
}
