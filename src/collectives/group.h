// The inside of a group, and exchanges within one.
#ifndef STC_COLLECTIVES_GROUP_H
#define STC_COLLECTIVES_GROUP_H

#include <stagecoach/ext/transport.h>
#include <stagecoach/group.h>
#include <stagecoach/mesh.h>

// The seconds that a timeout of 0 stands for.
enum { STC_DEFAULT_TIMEOUT = 600 };

// What an exchange of device memory is, to a transport that connects before it carries any.
typedef enum stc_exchange_kind {
    STC_EXCHANGE_TRANSFERS,
    STC_EXCHANGE_GATHER, // it has `gathered`

    // It has one send and one receive of i64, which may be in one place. The receive gets the sum
    // of all ranks' sends, wrapped around.
    STC_EXCHANGE_SUM,

    // One receive, which stays in flight while the rank runs collectives of other groups. It must
    // not hold those up, and may begin as late as the group's next start or its own wait.
    STC_EXCHANGE_EARLY_RECEIVE,

    // The same, where the peers reach one another only through this rank. Early receives from
    // different peers may then be served in any order.
    STC_EXCHANGE_UNORDERED_RECEIVE,
} stc_exchange_kind;

enum { STC_SENDS = 1, STC_RECEIVES = 2 };

// Exchanges that a group is to be connected for. Zero is transfers between all its ranks.
typedef struct stc_group_use {
    stc_exchange_kind kind; // transfers stand for early receives too
    int64_t bytes;          // that each rank gives to a gather or a sum
    const uint8_t *edges;   // of transfers, by rank: STC_SENDS to it, and STC_RECEIVES from it
    bool spins;             // its receives are posted long before their data is sent

    // Device memory that holds nothing. Where that is too little, more is taken and given back.
    void *spare;
    int64_t spare_bytes;
} stc_group_use;

struct stc_group {
    stc_transport *transport; // NULL if it is unconnected
    double timeout;
    uint64_t channel;
    stc_mesh_axis mesh_axis; // if it stands for that axis in a layer, on whichever rank
    stc_graph *layer;        // that layer's graph
    uint64_t children;       // how many groups have been made from it
    int rank;
    int size;
    // The ranks of the transport that run on the same processors as this one, and this one's place
    // among them. Both are 0 where nobody has said.
    int neighbours;
    int neighbour_index;
    int local_rank; // among the ranks of the transport that are on this machine

    // Its ranks start all their exchanges in one order, so one channel serves both queues.
    bool in_step;

    // For a transport that must prepare a channel for device memory. Children inherit them.
    stc_status (*connect)(stc_group *group, const stc_group_use *use);
    stc_status (*start_as)(stc_transport *transport, stc_exchange *exchange,
                           stc_exchange_kind kind);

    // Set in the group that owns its transport.
    void (*close)(stc_group *group);

    // Its ranks in the transport are `stride` apart, from `first` on. With a stride of 0 they are
    // listed, which among thousands of threads would take more memory than all else.
    int first;
    int stride;
    int listed[];
};

static inline int stc_group_member(const stc_group *group, int rank) {
    return group->stride ? group->first + rank * group->stride : group->listed[rank];
}

// These are stc_group_on_gpu and stc_group_mesh for ranks that all run one program. A communicator
// costs seconds and device memory, so what they give carries no device exchange until it has been
// connected.
STC_MUST_USE stc_status stc_group_attach_gpu(stc_group *world, int gpu, stc_group **out_world);
STC_MUST_USE stc_status stc_group_split(stc_group *parent, int columns, stc_group **out_row,
                                        stc_group **out_column);

// Every rank of the group calls it, while it has no device exchange under way. It does only what
// earlier calls have not. The first gather or sum of a size that was left out blocks the host.
STC_MUST_USE stc_status stc_group_connect(stc_group *group, stc_group_use use);

// A label whose unused bytes are zero.
stc_label stc_label_make(stc_collective collective, stc_dtype dtype, const char *format, ...)
    STC_PRINTF(3);

// The transport's own calls, which it is spared for an empty exchange. After an error, the caller
// fails the group.
STC_MUST_USE stc_status stc_group_start(const stc_group *group, stc_exchange *exchange);
STC_MUST_USE stc_status stc_group_wait(const stc_group *group, stc_exchange *exchange);

// The same as stc_group_start, but for a sum or an early receive of device memory, on a group that
// has `start_as`.
STC_MUST_USE stc_status stc_group_start_as(const stc_group *group, stc_exchange *exchange,
                                           stc_exchange_kind kind);

// A start and a wait, and after an error it fails the group.
STC_MUST_USE stc_status stc_group_complete(stc_group *group, stc_exchange *exchange);

// A copy of the group's failure, or else what its transport's `poll` gives.
STC_MUST_USE stc_status stc_group_poll(const stc_group *group);

// Collectives on host memory, which return when they are complete and allocate nothing.
// `all` has `bytes` for each rank, and this rank's are in place. `what` names them in the label.
STC_MUST_USE stc_status stc_group_gather_bytes(stc_group *group, const char *what, void *all,
                                               int64_t bytes);
STC_MUST_USE stc_status stc_group_broadcast_bytes(stc_group *group, const char *what, int root,
                                                  void *data, int64_t bytes);

#endif
