pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)

# The matmul kernel has no public interface of its own, so this benchmark alone looks inside src/.
add_executable(bench_product matmul.c)
target_include_directories(bench_product PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(bench_product PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(bench_product PRIVATE stagecoach_static PkgConfig::OPENBLAS)
