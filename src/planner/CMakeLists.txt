target_sources(stagecoach_objects PRIVATE
    budget.c host_memory.c layout_check.c mesh_check.c partitioning.c plan.c planner.c
    shape_bucket.c
    cost/cost_model.c cost/estimate.c cost/layer_cost.c cost/layer_time.c cost/links.c
    search/advice.c search/baseline.c search/candidates.c search/cut.c search/lower_candidate.c
    search/mesh_candidates.c search/partitioning_search.c search/recomputation.c search/search.c
    search/variations.c)
