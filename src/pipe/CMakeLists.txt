target_sources(stagecoach_objects PRIVATE
    balance.c length_buckets.c lower.c microbatch.c p2p.c padding_free.c placement.c
    row_assignment.c spread_sizes.c stage.c
    executor/anomaly_log.c executor/connect.c executor/executor.c executor/finiteness.c
    executor/instruction.c
    schedule/gpipe.c schedule/interleaved.c schedule/one_forward_one_backward.c schedule/outcome.c
    schedule/schedule.c schedule/simulate.c schedule/topological_order.c schedule/v_half.c
    schedule/zero_bubble.c schedule/zero_bubble_v.c)
