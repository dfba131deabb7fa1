# Stand-ins for the CUDA runtime, cuBLASLt and the cuDNN module. NCCL's is added by its own folder.
add_library(standins OBJECT
    blas.c control.c copies.c cudnn.c engine.c gpus.c graphs.c memory.c streams.c wraps.c)
target_include_directories(standins PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(standins PUBLIC stagecoach_cuda_headers)

# The library with those in place of NVIDIA's code, and the kernels as the shim compiles them. A
# program gets all of it as objects, so a helper that links stagecoach_static adds nothing from it.
add_library(stagecoach_standin INTERFACE)
target_link_libraries(stagecoach_standin INTERFACE
    $<TARGET_OBJECTS:stagecoach_objects> $<TARGET_OBJECTS:stagecoach_cuda>
    $<TARGET_OBJECTS:standins> $<TARGET_OBJECTS:cuda_shim>
    stagecoach_objects standins cuda_shim stdc++)
add_dependencies(stagecoach_standin stagecoach_cuda)
target_link_options(stagecoach_standin INTERFACE
    LINKER:--wrap=dlopen,--wrap=stc_cuda_backend,--export-dynamic)

if(TARGET stagecoach_command)
    add_executable(standin_command)
    target_link_libraries(standin_command PRIVATE stagecoach_command stagecoach_standin)
    set_target_properties(standin_command PROPERTIES
        OUTPUT_NAME stagecoach
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/device/cuda)
    if(TARGET stagecoach_mpi)
        # The command looks for the MPI module in its own folder, among others.
        add_dependencies(standin_command stagecoach_mpi)
        add_custom_command(TARGET standin_command POST_BUILD COMMAND ${CMAKE_COMMAND} -E
            create_symlink $<TARGET_FILE:stagecoach_mpi>
            $<TARGET_FILE_DIR:standin_command>/$<TARGET_FILE_NAME:stagecoach_mpi>)
    endif()
endif()
