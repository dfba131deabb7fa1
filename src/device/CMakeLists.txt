add_subdirectory(cpu/kernels)
