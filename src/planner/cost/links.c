#include "planner/cost/links.h"

#include "base/integer.h"

#include <math.h>

double stc_bandwidth_between_stages(const stc_rates *rates, stc_degrees mesh, int from, int to) {
    stc_mesh_sizes sizes = stc_mesh_sizes_of(mesh);
    int first = stc_rank_at(sizes, (stc_coordinates){.pp = (int)stc_min(from, to)});
    int last = stc_rank_at(sizes, (stc_coordinates){.pp = (int)stc_max(from, to) + 1}) - 1;
    bool near =
        !rates->node_size || from == to || first / rates->node_size == last / rates->node_size;
    return near ? rates->link : rates->network;
}

// The fewest that any group along the axis has, since all wait for the slowest. Where neither of a
// node and a group's span divides the other, some groups straddle two nodes.
static int members_in_node(const stc_rates *rates, stc_strided_group group) {
    if (!rates->node_size)
        return group.size;
    int64_t together = stc_common_divisor((int64_t)group.size * group.stride, rates->node_size);
    return (int)stc_max(together / group.stride, 1);
}

static double latency_of(const stc_rates *rates, stc_strided_group group, int count) {
    return count * rates->latency * sqrt(group.size - 1);
}

double stc_gather_seconds(const stc_rates *rates, stc_strided_group group, double bytes,
                          int count) {
    if (bytes <= 0 || group.size == 1)
        return 0;
    int near = members_in_node(rates, group);
    double bandwidth = near < group.size ? fmin(rates->link, rates->network * near) : rates->link;
    return bytes * (group.size - 1) / group.size / bandwidth + latency_of(rates, group, count);
}

double stc_all_to_all_seconds(const stc_rates *rates, stc_strided_group group, double bytes,
                              int count) {
    if (bytes <= 0 || group.size == 1)
        return 0;
    int near = members_in_node(rates, group);
    return fmax(bytes * (near - 1) / group.size / rates->link,
                bytes * (group.size - near) / group.size / fmin(rates->link, rates->network)) +
           latency_of(rates, group, count);
}

double stc_exchange_seconds(const stc_rates *rates, stc_degrees mesh, const stc_layer_cost *cost,
                            stc_phase phase) {
    const stc_strided_group groups[STC_AXIS_COUNT] = {
        [STC_AXIS_DP] = {mesh.replicas, mesh.cp * mesh.tp},
        [STC_AXIS_CP] = {mesh.cp, mesh.tp},
        [STC_AXIS_TP] = {mesh.tp, 1}};
    double seconds = 0;
    for (int axis = STC_AXIS_DP; axis < STC_AXIS_COUNT; axis++) {
        stc_strided_group group = groups[axis];
        stc_exchanges gathers = cost->gathers[phase][axis], rest = cost->exchanges[phase][axis];
        seconds += stc_gather_seconds(rates, group, gathers.bytes * group.size, gathers.count) +
                   stc_all_to_all_seconds(rates, group, rest.bytes * group.size, rest.count) +
                   2 * (gathers.bytes + rest.bytes) / rates->memory; // to copy its own piece
    }
    return seconds;
}
