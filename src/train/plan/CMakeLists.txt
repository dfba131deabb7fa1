target_sources(stagecoach_objects PRIVATE
    advice.c budget.c confirm.c cost_model.c cut.c estimate.c hardware.c layer_cost.c mesh.c
    planner.c profile.c search.c)
