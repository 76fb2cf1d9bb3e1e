# Compiler settings and the folder layout that every part shares.
include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "g++ ${CMAKE_CXX_COMPILER_VERSION} is too old. Name 16 or later with -DCMAKE_CXX_COMPILER.")
endif()

option(SM_LL_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time goes to headers, so each target is compiled as one file. Its private names must differ.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one file. Off rebuilds a changed file sooner.")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # Open MPI and its hwloc may lie outside the loader's path.

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers
                    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>  # It takes an included source for a header.
                    $<$<BOOL:${SM_LL_WERROR}>:-Werror>)
# For code on the path of a small message. Wide loads of fields that were just stored one by one stall until
# all earlier stores are done.
set(SM_LL_SHORT_PATH_OPTIONS -fno-tree-slp-vectorize)
include_directories(${PROJECT_SOURCE_DIR})

# The build tree has the layout of an install, so that one env.sh template serves both.
set(SM_LL_LIBDIR lib/sm_ll)
set(SM_LL_COMPONENTDIR ${SM_LL_LIBDIR}/components)
set(SM_LL_DATADIR share/sm_ll)
set(SM_LL_ENV_SH ${PROJECT_BINARY_DIR}/${SM_LL_DATADIR}/env.sh)

# A command for users: built into bin/ and installed there.
function(sm_ll_add_command name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${name} DESTINATION bin)
endfunction()
