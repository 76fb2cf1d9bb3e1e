# A library that components share, so that its state exists once in a process.
function(sm_ll_add_library name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} SHARED ${sources})
  target_link_libraries(${name} PUBLIC openmpi Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -fno-semantic-interposition PUBLIC -fno-plt ${SM_LL_SHORT_PATH_OPTIONS})
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default INSTALL_RPATH "$ORIGIN"
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_LIBDIR})
  install(TARGETS ${name} DESTINATION ${SM_LL_LIBDIR})
endfunction()

# All that openib needs: it holds no shared-memory code.
sm_ll_add_library(sm_ll_compat compat/*.cpp patches/*.cpp)

if(TARGET sm_ll_channel)
  sm_ll_add_library(sm_ll_core runtime/*.cpp)
  target_link_libraries(sm_ll_core PUBLIC sm_ll_compat PRIVATE sm_ll_channel)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Environment.cmake)
