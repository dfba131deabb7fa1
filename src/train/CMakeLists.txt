target_sources(stagecoach_objects PRIVATE
    consistency.c generation.c pass.c plan_cache.c running_moments.c shape_bucket.c step.c trainer.c
    setup/attention.c
    state/rank_file.c state/resume_checks.c state/save_plan.c state/saver.c state/shard_location.c
    state/state.c state/weight_init.c
    tracing/clock_offset.c tracing/tracer.c
    workers/watchdog.c workers/worker_threads.c)
add_subdirectory(plan)
