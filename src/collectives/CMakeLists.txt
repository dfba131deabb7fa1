target_sources(stagecoach_objects PRIVATE
    agree.c beacon.c bytes.c health/timeout_report.c consensus.c group.c launcher.c mesh.c move.c reduce.c request.c
    run_ranks.c slow_work.c tasks.c threads.c trade.c transport.c variables.c)
add_subdirectory(local)
add_subdirectory(mpi)
add_subdirectory(nccl)
