# No Open MPI here, so that tests and sanitizers can build these sources on their own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../allocator/*.cpp)
add_library(sm_ll_channel OBJECT ${sources})
target_compile_options(sm_ll_channel PRIVATE -fno-semantic-interposition -fno-plt ${SM_LL_SHORT_PATH_OPTIONS})
set_target_properties(sm_ll_channel PROPERTIES CXX_VISIBILITY_PRESET default)
