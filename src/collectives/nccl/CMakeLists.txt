target_sources(stagecoach_no_cuda PRIVATE absent.c)
if(STC_CUDA_FOUND AND STC_NCCL_FOUND)
    target_sources(stagecoach_cuda PRIVATE
        abort.c attach.c comm.c connect.c environment.c launch.c transport.c warm_up.c)
elseif(STC_CUDA_FOUND)
    target_sources(stagecoach_cuda PRIVATE absent.c)
endif()
