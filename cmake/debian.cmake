# CPack runs this on the staged files. It fits them to Debian, and finds what they depend on.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
    return()
endif()
set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})

if(EXISTS ${prefix}/share/zsh)
    file(RENAME ${prefix}/share/zsh/site-functions ${prefix}/share/zsh/vendor-completions)
    execute_process(COMMAND gzip -9n ${prefix}/share/man/man1/stagecoach.1 COMMAND_ERROR_IS_FATAL ANY)
endif()

# CPack's own search would make every user install MPI, which only the module needs.
file(GLOB_RECURSE needed ${prefix}/libstagecoach.so.*.*.* ${prefix}/libstagecoach-cudnn-*.so
    ${prefix}/libstagecoach-arrow-*.so ${prefix}/libarrow.so.* ${prefix}/libparquet.so.*)
file(GLOB_RECURSE bundled ${prefix}/libarrow.so.*)
list(TRANSFORM bundled REPLACE "^(.*)/[^/]*$" "-l\\1")
file(GLOB_RECURSE optional ${prefix}/libstagecoach-mpi-*.so)
file(WRITE ${CPACK_TOPLEVEL_DIRECTORY}/debian/control "") # dpkg-shlibdeps wants one
execute_process(
    COMMAND dpkg-shlibdeps -O --ignore-missing-info ${bundled}
        -dDepends ${prefix}/bin/stagecoach ${needed} -dSuggests ${optional}
    WORKING_DIRECTORY ${CPACK_TOPLEVEL_DIRECTORY}
    OUTPUT_VARIABLE found ERROR_VARIABLE remarks RESULT_VARIABLE failed)
if(failed OR NOT found MATCHES "shlibs:Depends=([^\n]+)")
    message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, failed: ${failed}\n${remarks}")
endif()

# libcurl is loaded only to reach the hub, so no file names it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}, libcurl4")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
if(found MATCHES "shlibs:Suggests=([^\n]+)")
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS "${CMAKE_MATCH_1}")
endif()
