target_sources(stagecoach_objects PRIVATE
    checkpoint_metadata.c evaluation.c finish.c json_values.c loop.c loss_monitor.c metric_values.c
    metrics.c options.c reference.c requests.c resume_checks.c run.c saving.c time_limit.c
    folder/checkpoints.c folder/disk_space.c folder/folder.c folder/lock.c folder/path_checks.c
    report/chart.c report/drawing_frame.c report/drawing_svg.c report/drawing_text.c
    report/history.c report/markup.c report/memory_table.c report/report.c report/summary.c
    tensorboard/event_file.c tensorboard/tensorboard.c
    validation/best_step.c validation/validation.c)
