option(MEDLEY_CUDA "Link libtorch's CUDA operators; CMAKE_PREFIX_PATH must lead to a libtorch that has them" OFF)

if(MEDLEY_CUDA)
  # medley has no CUDA code of its own. The library registers its operators as it loads, and nothing names it.
  find_library(TORCH_CUDA_LIBRARY torch_cuda REQUIRED)
  target_link_libraries(medley PUBLIC -Wl,--push-state,--no-as-needed ${TORCH_CUDA_LIBRARY} -Wl,--pop-state)
endif()
