#include "collectives/group.h"

#include <stagecoach/random.h>

#include "base/memory.h"
#include "base/status.h"
#include "collectives/health/timeout_report.h"
#include "collectives/nccl/nccl.h"

#include <math.h>
#include <stdio.h>

// The caller lists the members, if they have no stride.
static stc_status allocate(const stc_group *fields, stc_group **out_group) {
    size_t listed = fields->stride ? 0 : (size_t)fields->size;
    stc_group *group = stc_allocate(1, sizeof *group + listed * sizeof(int));
    if (!group)
        return stc_out_of_memory();
    *group = *fields;
    *out_group = group;
    return STC_OK;
}

stc_status stc_group_create_unconnected(int size, int rank, stc_group **out_group) {
    STC_REQUIRE(rank >= 0 && rank < size, "a group of %d has no rank %d", size, rank);
    return allocate(&(stc_group){.rank = rank, .size = size, .stride = 1}, out_group);
}

stc_status stc_group_create(stc_transport *transport, double timeout, stc_group **out_group) {
    STC_REQUIRE(transport && transport->start && transport->wait && transport->fail &&
                    transport->failure,
                "a transport needs all four of its functions");
    STC_REQUIRE(timeout >= 0 && isfinite(timeout),
                "the timeout is %g; it must be a positive number of seconds", timeout);
    STC_TRY(stc_group_create_unconnected(transport->size, transport->rank, out_group));
    (*out_group)->transport = transport;
    (*out_group)->local_rank = transport->rank;
    (*out_group)->timeout = timeout > 0 ? timeout : STC_DEFAULT_TIMEOUT;
    return STC_OK;
}

// Every rank of the parent has made as many groups, so all derive the same channel. Groups that
// come from one call have no rank in common, and can share it.
static stc_status make_child(stc_group *parent, int rank, int size, int stride,
                             stc_group **out_group) {
    stc_group fields = {
        .transport = parent->transport,
        .timeout = parent->timeout,
        .neighbours = parent->neighbours,
        .neighbour_index = parent->neighbour_index,
        .local_rank = parent->local_rank,
        .connect = parent->connect,
        .start_as = parent->start_as,
        .channel = stc_random_derive(parent->channel, ++parent->children),
        .rank = rank,
        .size = size,
        .first = stc_group_member(parent, parent->rank) - rank * stride,
        .stride = stride,
    };
    *out_group = NULL;
    return rank < 0 ? STC_OK : allocate(&fields, out_group);
}

// Takes the status, and gives it back.
static stc_status fail_if_error(stc_group *group, stc_status status) {
    status = stc_timeout_explain(group->transport, group->timeout, status);
    stc_group_fail(group, stc_status_copy(status));
    return status;
}

stc_status stc_group_connect(stc_group *group, stc_group_use use) {
    if (!group->connect || group->size == 1)
        return STC_OK;
    return fail_if_error(group, group->connect(group, &use));
}

static void discard(stc_group **group) {
    stc_group_destroy(*group);
    *group = NULL;
}

// Nobody knows what a user's group will be asked to carry. It may be NULL, and is after an error.
static stc_status connect_for_anything(stc_group **group) {
    stc_status status = *group ? stc_group_connect(*group, (stc_group_use){0}) : STC_OK;
    if (status)
        discard(group);
    return status;
}

stc_status stc_group_select(stc_group *parent, const int *ranks, int count, stc_group **out_group) {
    STC_REQUIRE(count >= 1, "a group needs at least one rank");
    int own = -1;
    for (int i = 0; i < count; i++) {
        STC_REQUIRE(ranks[i] >= 0 && ranks[i] < parent->size, "a group of %d has no rank %d",
                    parent->size, ranks[i]);
        for (int j = 0; j < i; j++)
            STC_REQUIRE(ranks[i] != ranks[j], "rank %d is listed twice", ranks[i]);
        own = ranks[i] == parent->rank ? i : own;
    }
    STC_TRY(make_child(parent, own, count, 0, out_group));
    for (int i = 0; *out_group && i < count; i++)
        (*out_group)->listed[i] = stc_group_member(parent, ranks[i]);
    return connect_for_anything(out_group);
}

// The `count` ranks of the parent, `stride` apart, among which this one is number `rank`.
static stc_status make_line(stc_group *parent, int rank, int count, int stride,
                            stc_group **out_group) {
    STC_TRY(make_child(parent, rank, count, stride * parent->stride, out_group));
    for (int i = 0; *out_group && !parent->stride && i < count; i++)
        (*out_group)->listed[i] = parent->listed[parent->rank + (i - rank) * stride];
    return STC_OK;
}

static stc_status make_grid(stc_group *parent, int columns, stc_group **out_row,
                            stc_group **out_column) {
    STC_REQUIRE(columns >= 1 && parent->size % columns == 0, "%d ranks do not make rows of %d",
                parent->size, columns);
    STC_TRY(make_line(parent, parent->rank % columns, columns, 1, out_row));
    stc_status status =
        make_line(parent, parent->rank / columns, parent->size / columns, columns, out_column);
    if (status)
        discard(out_row);
    return status;
}

stc_status stc_group_split(stc_group *parent, int columns, stc_group **out_row,
                           stc_group **out_column) {
    STC_TRY(make_grid(parent, columns, out_row, out_column));
    if (*out_row && *out_column)
        (*out_row)->in_step = (*out_column)->in_step = true;
    return STC_OK;
}

stc_status stc_group_mesh(stc_group *parent, int columns, stc_group **out_row,
                          stc_group **out_column) {
    STC_TRY(make_grid(parent, columns, out_row, out_column));
    stc_status status = connect_for_anything(out_row);
    if (!status)
        status = connect_for_anything(out_column);
    if (status) {
        discard(out_row);
        discard(out_column);
    }
    return status;
}

stc_status stc_group_attach_gpu(stc_group *world, int gpu, stc_group **out_world) {
    *out_world = NULL;
    STC_REQUIRE(world->transport, "a group with no transport cannot be put on GPUs");
    stc_status status = make_line(world, world->rank, world->size, 1, out_world);
    if (status)
        stc_group_fail(world, stc_status_copy(status));
    else if (world->size > 1)
        status = stc_nccl_attach(*out_world, gpu);
    if (status)
        discard(out_world);
    return status;
}

stc_status stc_group_on_gpu(stc_group *world, int gpu, stc_group **out_world) {
    STC_TRY(stc_group_attach_gpu(world, gpu, out_world));
    return connect_for_anything(out_world);
}

void stc_group_destroy(stc_group *group) {
    if (!group)
        return;
    if (group->close)
        group->close(group);
    stc_free(group);
}

int stc_group_rank(const stc_group *group) {
    if (group && group->layer)
        stc_graph_fail(group->layer, "all ranks share one recording of it, so stc_group_rank has "
                                     "no answer; use stc_mesh_coordinate or stc_local_part");
    return group ? group->rank : 0;
}

int stc_group_size(const stc_group *group) {
    return group->size;
}

int stc_group_local_rank(const stc_group *group) {
    return group->local_rank;
}

void stc_group_fail(stc_group *group, stc_status cause) {
    if (group->transport && cause)
        group->transport->fail(group->transport,
                               stc_status_wrap(cause, "rank %d", group->transport->rank));
    else
        stc_status_free(cause);
}

bool stc_group_has_failed(const stc_group *group) {
    return group && group->transport && group->transport->failure(group->transport);
}

stc_label stc_label_make(stc_collective collective, stc_dtype dtype, const char *format, ...) {
    stc_label label = {.collective = collective, .dtype = dtype};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

stc_status stc_group_start(const stc_group *group, stc_exchange *exchange) {
    STC_REQUIRE(group->transport, "%s cannot run on a group with no transport",
                exchange->label.text);
    if (!exchange->count)
        return STC_OK;
    STC_REQUIRE(!exchange->device || group->transport->carries_device_memory,
                "%s is in a GPU's memory, which this group's transport cannot carry; record it on "
                "a group from stc_group_on_gpu",
                exchange->label.text);
    stc_transport *transport = group->transport;
    return stc_timeout_explain(transport, group->timeout, transport->start(transport, exchange));
}

stc_status stc_group_start_as(const stc_group *group, stc_exchange *exchange,
                              stc_exchange_kind kind) {
    stc_transport *transport = group->transport;
    return stc_timeout_explain(transport, group->timeout,
                               group->start_as(transport, exchange, kind));
}

stc_status stc_group_wait(const stc_group *group, stc_exchange *exchange) {
    if (!exchange->count)
        return STC_OK;
    stc_transport *transport = group->transport;
    return stc_timeout_explain(transport, group->timeout,
                               transport->wait(transport, exchange, group->timeout));
}

stc_status stc_group_poll(const stc_group *group) {
    stc_transport *transport = group->transport;
    if (!transport)
        return STC_OK;
    STC_TRY(stc_status_copy(transport->failure(transport)));
    return transport->poll
               ? stc_timeout_explain(transport, group->timeout, transport->poll(transport))
               : STC_OK;
}
