target_sources(stagecoach_objects PRIVATE
    advice.c baseline.c budget.c candidates.c cut.c host_memory.c layout_check.c lower_candidate.c
    mesh_candidates.c mesh_check.c partitioning.c partitioning_search.c plan.c planner.c
    recomputation.c search.c shape_bucket.c variations.c
    cost/cost_model.c cost/estimate.c cost/layer_cost.c cost/layer_time.c cost/links.c)
