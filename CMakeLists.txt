cmake_minimum_required(VERSION 4.4)
project(sm_ll VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Shared-memory and verbs transports for Open MPI, in bounded memory")

set(SM_LL_PARTS "node;openib;paths;routing;bench" CACHE STRING
    "Parts to build. A subnet manager's host needs only routing, and no Open MPI.")

include(cmake/Settings.cmake)
include(CTest)

set(folders)
if("node" IN_LIST SM_LL_PARTS OR "openib" IN_LIST SM_LL_PARTS)
  include(cmake/OpenMpi.cmake)
  list(APPEND folders mca)
endif()
if("node" IN_LIST SM_LL_PARTS)
  find_path(VALGRIND_HEADERS valgrind/memcheck.h)
  if(NOT VALGRIND_HEADERS)
    message(STATUS "No valgrind/memcheck.h: valgrind will take large messages for uninitialised "
                   "(Debian: apt-get install valgrind)")
  endif()
  list(PREPEND folders channel)
  list(APPEND folders btl_sm pml_sm coll_sm bench/micro)
endif()
if("paths" IN_LIST SM_LL_PARTS OR "openib" IN_LIST SM_LL_PARTS)
  list(APPEND folders paths)
endif()
if("openib" IN_LIST SM_LL_PARTS)
  list(APPEND folders btl_openib)
endif()
if("routing" IN_LIST SM_LL_PARTS)
  list(APPEND folders routing)
endif()
if("bench" IN_LIST SM_LL_PARTS)
  list(APPEND folders bench)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
if(TARGET sm_ll_compat)
  add_subdirectory(info)  # Last: it examines whichever parts were built.
endif()

include(cmake/Packaging.cmake)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
