target_sources(stagecoach_objects PRIVATE
    clip_grad_norm.c found_inf.c loss_scaler.c lr_schedule.c muon.c optimizer.c optimizer_step.c
    parameter_groups.c rounds.c rule_step.c unit_update.c update.c update_lowering.c
    update_scalars.c whole_tensors.c)
