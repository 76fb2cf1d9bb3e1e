# The one library behind all components, so that they share one channel and one budget per process.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sm_ll_core SHARED ${sources})
target_link_libraries(sm_ll_core PUBLIC openmpi Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
if(TARGET sm_ll_channel)
  target_link_libraries(sm_ll_core PRIVATE sm_ll_channel)
endif()
target_compile_options(sm_ll_core PRIVATE -fno-semantic-interposition PUBLIC -fno-plt ${SM_LL_SHORT_PATH_OPTIONS})
target_link_options(sm_ll_core PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(sm_ll_core PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_LIBDIR})
install(TARGETS sm_ll_core DESTINATION ${SM_LL_LIBDIR})

include(${PROJECT_SOURCE_DIR}/cmake/Environment.cmake)
