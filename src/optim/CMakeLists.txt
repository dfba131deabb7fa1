target_sources(stagecoach_objects PRIVATE
    clip_grad_norm.c found_inf.c loss_scaler.c lr_schedule.c optimizer.c optimizer_step.c
    parameter_groups.c update.c update_lowering.c update_scalars.c)
