target_sources(stagecoach_objects PRIVATE control.c session.c transport.c)

set(module_name stagecoach-mpi-${PROJECT_VERSION})
set_property(SOURCE session.c TARGET_DIRECTORY stagecoach_objects PROPERTY COMPILE_DEFINITIONS
    STC_MPI_MODULE_NAME="lib${module_name}.so")

if(MPI_C_FOUND)
    add_library(stagecoach_mpi MODULE module.c)
    set_target_properties(stagecoach_mpi PROPERTIES
        OUTPUT_NAME ${module_name}
        C_VISIBILITY_PRESET hidden
        INSTALL_RPATH_USE_LINK_PATH ON)
    target_include_directories(stagecoach_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_compile_options(stagecoach_mpi PRIVATE ${STC_STRICT_WARNINGS})
    target_link_libraries(stagecoach_mpi PRIVATE MPI::MPI_C)
    add_dependencies(stagecoach_static stagecoach_mpi)
    add_dependencies(stagecoach_shared stagecoach_mpi)
    stc_limit_exports(stagecoach_mpi)
endif()
