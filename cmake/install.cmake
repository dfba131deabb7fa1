# Installs the command, the headers, both libraries, a pkg-config file, a CMake package and the manual.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

cmake_path(GET CSV_LIBRARY PARENT_PATH csv_folder)
set(static_dependencies ${HWLOC_LDFLAGS} ${JANSSON_LDFLAGS} ${PCRE2_LDFLAGS} ${UTF8PROC_LDFLAGS}
    ${ZLIB_LDFLAGS} ${ZSTD_LDFLAGS}
    -L${csv_folder} -lcsv ${STC_CUDA_LIBRARIES} -pthread -lm -ldl)
target_link_libraries(stagecoach_static INTERFACE "$<INSTALL_INTERFACE:${static_dependencies}>")

install(TARGETS stagecoach)
install(DIRECTORY include/stagecoach TYPE INCLUDE)
install(TARGETS stagecoach_shared stagecoach_static
    EXPORT stagecoach
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(module stagecoach_mpi stagecoach_cudnn stagecoach_arrow)
    if(TARGET ${module})
        install(TARGETS ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR})
    endif()
endforeach()
if(STC_ARROW_BUNDLED)
    # Arrow's licence goes with its libraries. pip keeps it beside the package, and scripts/build within.
    file(GLOB_RECURSE notices ${STC_PYARROW}/licenses/*.txt
        ${STC_PYARROW}-*.dist-info/LICENSE.txt ${STC_PYARROW}-*.dist-info/NOTICE.txt)
    install(FILES ${STC_ARROW_BUNDLED} ${notices} DESTINATION ${CMAKE_INSTALL_LIBDIR}/stagecoach)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stagecoach)
install(EXPORT stagecoach
    NAMESPACE stagecoach::
    FILE stagecoach-targets.cmake
    DESTINATION ${package_folder})
write_basic_package_version_file(stagecoach-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/stagecoach-config.cmake ${PROJECT_BINARY_DIR}/stagecoach-config-version.cmake
    DESTINATION ${package_folder})

# The prefix may be chosen as late as `cmake --install`, so the pkg-config file finds the headers
# and the libraries from where it lies.
file(RELATIVE_PATH headers_from_pkgconfig
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_dependencies " " static_flags)
configure_file(cmake/stagecoach.pc.in stagecoach.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/stagecoach.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(manual_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/stagecoach)
install(FILES README.md CHANGELOG.md DESTINATION ${manual_folder})
install(DIRECTORY docs examples DESTINATION ${manual_folder})

# Installs what the command prints: stc_install_printed(FILE FOLDER ARGUMENT...).
function(stc_install_printed file folder)
    set(path ${PROJECT_BINARY_DIR}/share/${file})
    add_custom_command(OUTPUT ${path}
        COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/share
        COMMAND stagecoach ${ARGN} > ${path}
        DEPENDS stagecoach)
    target_sources(stagecoach_manual PRIVATE ${path})
    install(FILES ${path} DESTINATION ${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT STC_SANITIZE)
    add_custom_target(stagecoach_manual ALL)
    stc_install_printed(stagecoach.1 ${CMAKE_INSTALL_MANDIR}/man1 --manual)
    stc_install_printed(stagecoach ${CMAKE_INSTALL_DATADIR}/bash-completion/completions --completion bash)
    stc_install_printed(_stagecoach ${CMAKE_INSTALL_DATADIR}/zsh/site-functions --completion zsh)
endif()
