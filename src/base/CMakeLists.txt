target_sources(stagecoach_objects PRIVATE
    file.c folder.c format.c heap.c library.c memory.c names.c path.c random.c status.c version.c
    writer.c machine/clock.c machine/quota.c threads/event_count.c threads/pool.c)
if(STC_HWLOC)
    target_sources(stagecoach_objects PRIVATE machine/topology.c)
else()
    target_sources(stagecoach_objects PRIVATE machine/topology_plain.c)
endif()

include(GNUInstallDirs)
file(RELATIVE_PATH libraries_from_commands ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE library.c TARGET_DIRECTORY stagecoach_objects PROPERTY COMPILE_DEFINITIONS
    STC_LIBRARIES_FROM_COMMANDS="${libraries_from_commands}")
