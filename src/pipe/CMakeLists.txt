target_sources(stagecoach_objects PRIVATE
    balance.c batch.c batch_norm.c callbacks.c captures.c course.c deployment.c emitter.c executor.c
    flops.c gpipe.c housing.c index_range.c instruction.c interleaved.c link.c lower_pass.c
    lower_update.c model.c one_forward_one_backward.c overlap.c parameter_id.c plan.c recording.c
    routines.c row_axis.c scalars.c schedule.c schedule_outcome.c scope.c simulate.c steward.c
    timeline.c unround.c v_half.c verify.c wiring.c zero_bubble.c zero_bubble_v.c)
