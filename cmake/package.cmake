# `cpack -G TGZ` and `cpack -G DEB`, in the build's folder.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_VENDOR Stagecoach)
set(CPACK_PACKAGE_FILE_NAME
    ${PROJECT_NAME}-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "Stagecoach cuts a model into stages across CPU cores, GPUs or machines,
streams micro-batches through them, and shards each stage with FSDP. This
package has the command, the library, its headers and the manual.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_IGNORE_FILES /\\.git/ ^${PROJECT_SOURCE_DIR}/build/ ^${PROJECT_SOURCE_DIR}/runs/)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian.cmake)

set(CPACK_PACKAGE_CONTACT "The Stagecoach project" CACHE STRING "The maintainer that a .deb names")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

# CPack could write these, but warns of the modules, which have no soname.
file(CONFIGURE OUTPUT debian/shlibs
    CONTENT "libstagecoach ${STC_SOVERSION} stagecoach (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT debian/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/shlibs ${PROJECT_BINARY_DIR}/debian/triggers)

include(CPack)
