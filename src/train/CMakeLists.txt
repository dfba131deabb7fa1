target_sources(stagecoach_objects PRIVATE
    anomaly.c call_check.c consistency.c generation.c loop_calls.c loss_accumulator.c needed_rows.c
    partial_batch.c pass.c plan_cache.c rank_scalars.c running_moments.c step.c trainer.c
    setup/attention.c setup/hardware.c setup/options.c setup/profiler.c
    state/frozen_weights.c state/full_state.c state/lora_merge.c state/rank_file.c
    state/resume_checks.c state/save_plan.c state/saver.c state/shard_location.c state/state.c
    state/train_state.c state/weight_digests.c state/weight_init.c
    tracing/clock_offset.c tracing/span_reader.c tracing/tracer.c
    workers/progress_meter.c workers/watchdog.c workers/worker_threads.c)
