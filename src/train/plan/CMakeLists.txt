target_sources(stagecoach_objects PRIVATE
    advice.c budget.c confirm.c cut.c estimate.c hardware.c
    load.c mesh.c planner.c prices.c profile.c search.c)
