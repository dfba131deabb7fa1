// What the planner takes collectives to cost, against counts of their bytes.
#include "planner/planned.h"

#include "planner/cost/links.h"

static const stc_rates rates = {.memory = 1e30, .link = 100, .network = 10, .node_size = 8};

Test(links, a_ring_has_the_connections_of_its_own_members_in_a_node) {
    cr_expect_float_eq(stc_gather_seconds(&rates, (stc_strided_group){8, 1}, 800, 1), 7, 1e-9);
    for (int stride = 1; stride <= 16; stride *= 2) // 15 pieces of 100 bytes arrive
        cr_expect_float_eq(stc_gather_seconds(&rates, (stc_strided_group){16, stride}, 1600, 1),
                           1500.0 / (stride < 8 ? 10 * 8 / stride : 10), 1e-9, "stride %d", stride);
}

// Each rank sends 100 bytes to each other: in a second within its node, and in ten beyond it.
Test(links, a_layer_waits_for_the_slower_of_the_links_that_its_axis_spans) {
    const struct {
        stc_mesh_axis axis;
        int dp, cp, tp;
        double seconds;
    } cases[] = {{STC_AXIS_TP, 2, 2, 8, 7},  {STC_AXIS_CP, 2, 4, 2, 3}, {STC_AXIS_CP, 1, 4, 4, 20},
                 {STC_AXIS_CP, 1, 2, 8, 10}, {STC_AXIS_DP, 2, 2, 2, 1}, {STC_AXIS_DP, 3, 2, 4, 20}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stc_layer_cost cost = {0};
        cost.exchanges[STC_PHASE_INPUT][cases[i].axis] = (stc_exchanges){100, 1};
        stc_degrees mesh = {1, cases[i].dp, 1, cases[i].cp, cases[i].tp};
        cr_expect_float_eq(stc_exchange_seconds(&rates, mesh, &cost, STC_PHASE_INPUT),
                           cases[i].seconds, 1e-9, "case %d", i);
        cr_expect_eq(stc_exchange_seconds(&rates, mesh, &cost, STC_PHASE_FORWARD), 0);
    }
}

// The most peers that a rank of 24 has on other nodes, by counting them.
static int most_far_peers(stc_strided_group group) {
    int most = 0, span = group.size * group.stride;
    for (int rank = 0; rank < 24; rank++) {
        int far = 0;
        for (int i = 0; i < group.size; i++)
            far += (rank / span * span + rank % group.stride + i * group.stride) / 8 != rank / 8;
        most = far > most ? far : most;
    }
    return most;
}

Test(links, groups_that_straddle_two_nodes_set_the_pace) {
    const stc_rates only_network = {.link = 1e30, .network = 1, .node_size = 8};
    for (int stride = 1; stride <= 12; stride++) {
        for (int size = 2; size * stride <= 24; size++) {
            stc_strided_group group = {size, stride};
            if (24 % (size * stride) == 0 && (8 % stride == 0 || size * stride < 24))
                cr_expect_float_eq(stc_all_to_all_seconds(&only_network, group, size, 1),
                                   most_far_peers(group), 1e-9, "%d, %d apart", size, stride);
        }
    }
    stc_degrees mesh = {.ranks = 8, .replicas = 3, .cp = 1, .tp = 1};
    cr_expect_eq(stc_bandwidth_between_stages(&rates, mesh, 0, 1), rates.link);
    cr_expect_eq(stc_bandwidth_between_stages(&rates, mesh, 2, 1), rates.network); // 8 to 5
}

enum { BLOCKS = 12, TOKENS = 512, CHANNELS = 256 };

// The bytes on a step's critical path, from what a network of half the speed adds to it. Training
// reaches 80% of a link's figure.
static double bytes_sent(stc_trainer_options options) {
    stc_model *model = configured_model(
        "{\"model_type\": \"llama\", \"num_hidden_layers\": 12, \"hidden_size\": 256, "
        "\"intermediate_size\": 512, \"num_attention_heads\": 4, \"vocab_size\": 256}");
    options.ranks = 1;
    options.precision.parameters = STC_BF16;
    double seconds[2];
    for (int i = 0; i < 2; i++) {
        stc_cluster cluster = {"h100-80gb", .nodes = 2, .network_bandwidth = i ? 1e6 : 2e6};
        int rows = options.replicas;
        seconds[i] =
            stc_trainer_layout(planned(model, language_batch(rows, TOKENS), options, &cluster))
                .step_seconds;
    }
    return (seconds[1] - seconds[0]) * 0.8 * 2e6;
}

// Sequence parallelism has two all-gathers and two reduce-scatters in a block's forward, as many in
// its backward, and two all-gathers more for the weights' gradients. Each sends half an activation.
Test(links, tensor_parallelism_costs_the_bytes_of_its_collectives_and_recomputation_more) {
    const double half = TOKENS * CHANNELS;
    stc_trainer_options options = {
        .replicas = 1, .tensor_parallel = 2, .recompute = STC_RECOMPUTE_NEVER};
    double plain = bytes_sent(options) / half;
    cr_expect(plain >= 8 * BLOCKS && plain <= 10 * BLOCKS + 8, "%g collectives", plain);
    options.recompute = STC_RECOMPUTE_EXCEPT_LAST;
    double again = bytes_sent(options) / half - plain;
    cr_expect(again >= BLOCKS && again <= 4 * BLOCKS + 4, "%g collectives more", again);
}

// Two replicas send half of each weight in bf16, and half of its gradient.
Test(links, a_reduction_in_bf16_sends_half_the_bytes) {
    stc_trainer_options options = {.replicas = 2, .sharding.strategy = STC_SHARD_GRAD_OP};
    double wide = bytes_sent(options);
    options.precision.reduction = STC_BF16;
    cr_expect_float_eq(bytes_sent(options) / wide, (2.0 + 2) / (2 + 4), 1e-3);
}
