target_sources(stagecoach_objects PRIVATE
    consensus.c consistency_check.c group.c host_collectives.c mesh.c threads.c transport.c
    health/heartbeat.c health/keepalive.c health/timeout_report.c
    launch/launcher.c launch/run_ranks.c launch/tasks.c launch/variables.c
    ops/async_collective.c ops/layer_collective.c ops/mesh_exchange.c
    ops/move.c ops/reduce.c ops/request.c)
add_subdirectory(local)
add_subdirectory(mpi)
add_subdirectory(nccl)
