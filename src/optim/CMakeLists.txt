target_sources(stagecoach_objects PRIVATE
    lower_update.c lr_schedule.c optimizer.c)
