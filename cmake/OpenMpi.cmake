# Finds the Open MPI of one mpicc, with its internal headers, and defines:
#   openmpi                 an interface target for code that includes those headers
#   sm_ll_add_component()   builds and installs one MCA component
find_program(MPI_C_COMPILER mpicc DOC "The mpicc of the Open MPI to build for")
if(NOT MPI_C_COMPILER)
  message(FATAL_ERROR "No mpicc found. Install Open MPI (Debian: apt-get install libopenmpi-dev), "
                      "or name it with -DMPI_C_COMPILER=/path/to/mpicc.")
endif()

foreach(kind incdirs libdirs)
  execute_process(COMMAND ${MPI_C_COMPILER} --showme:${kind} OUTPUT_VARIABLE output RESULT_VARIABLE status
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${MPI_C_COMPILER} is not Open MPI's. Name one that is with -DMPI_C_COMPILER=.")
  endif()
  separate_arguments(openmpi_${kind} UNIX_COMMAND "${output}")
endforeach()

find_path(OPENMPI_INTERNAL_HEADERS opal/mca/btl/btl.h PATHS ${openmpi_incdirs} PATH_SUFFIXES openmpi
          NO_DEFAULT_PATH)
if(NOT OPENMPI_INTERNAL_HEADERS)
  message(FATAL_ERROR "The Open MPI of ${MPI_C_COMPILER} has no internal headers (opal/mca/btl/btl.h). "
                      "On Debian, install libopenmpi-dev. For an Open MPI built from source, configure it "
                      "with --with-devel-headers and install it again.")
endif()

find_library(OPENMPI_MPI_LIBRARY mpi HINTS ${openmpi_libdirs} REQUIRED)
find_library(OPENMPI_PAL_LIBRARY open-pal HINTS ${openmpi_libdirs} REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)

add_library(openmpi INTERFACE)
target_include_directories(openmpi SYSTEM INTERFACE ${openmpi_incdirs} ${OPENMPI_INTERNAL_HEADERS})
target_link_libraries(openmpi INTERFACE ${OPENMPI_MPI_LIBRARY} ${OPENMPI_PAL_LIBRARY} PkgConfig::hwloc)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(openmpi INTERFACE -mcx16)  # Its free lists swap 16 bytes inline.
endif()

# Open MPI opens components RTLD_GLOBAL and closes them early: export one symbol, and never unload.
function(sm_ll_add_component name)
  add_library(${name} MODULE ${ARGN})
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${name}.exports)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${name}_component; local: *; };\n")
  target_link_libraries(${name} PRIVATE sm_ll_core)
  target_link_options(${name} PRIVATE LINKER:-z,defs LINKER:-z,nodelete LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES PREFIX "" INSTALL_RPATH "$ORIGIN/.."
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_COMPONENTDIR})
  install(TARGETS ${name} DESTINATION ${SM_LL_COMPONENTDIR})
endfunction()
