# A sanitized library links only into a sanitized program, which is not what users build.
if(NOT STC_SANITIZE)
    add_test(NAME install
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install-and-use ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
    set_tests_properties(install PROPERTIES ENVIRONMENT
        "CC=${CMAKE_C_COMPILER};CMAKE=${CMAKE_COMMAND};VERSION=${PROJECT_VERSION}")
endif()
