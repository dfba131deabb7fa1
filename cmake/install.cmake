# Installs the command, the headers, both libraries, a pkg-config file and a CMake package.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(static_dependencies ${HWLOC_LDFLAGS} ${JANSSON_LDFLAGS} ${PCRE2_LDFLAGS} ${UTF8PROC_LDFLAGS}
    ${STC_CUDA_LIBRARIES} -pthread -lm -ldl)
target_link_libraries(stagecoach_static INTERFACE "$<INSTALL_INTERFACE:${static_dependencies}>")

install(TARGETS stagecoach)
install(DIRECTORY include/stagecoach TYPE INCLUDE)
install(TARGETS stagecoach_shared stagecoach_static
    EXPORT stagecoach
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stagecoach)
install(EXPORT stagecoach
    NAMESPACE stagecoach::
    FILE stagecoach-targets.cmake
    DESTINATION ${package_folder})
write_basic_package_version_file(stagecoach-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/stagecoach-config.cmake ${PROJECT_BINARY_DIR}/stagecoach-config-version.cmake
    DESTINATION ${package_folder})

# The prefix may be chosen as late as `cmake --install`, so the pkg-config file finds the headers
# and the libraries from where it lies.
file(RELATIVE_PATH headers_from_pkgconfig
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_dependencies " " static_flags)
configure_file(cmake/stagecoach.pc.in stagecoach.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/stagecoach.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
