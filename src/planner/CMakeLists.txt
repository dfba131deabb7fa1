target_sources(stagecoach_objects PRIVATE
    advice.c budget.c candidates.c cost_model.c cut.c estimate.c layer_cost.c layer_time.c
    layout_check.c lower_candidate.c mesh_candidates.c plan.c planner.c recomputation.c search.c
    shape_bucket.c)
