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

set(SM_LL_OPENMPI_SOURCE "" CACHE PATH "Open MPI's source tree, for headers that its install omits")

# Sets `variable` to "5.0.7", from the file's lines that match `pattern`: major, minor and release, in order.
function(sm_ll_read_version variable file pattern)
  set(lines)
  if(EXISTS ${file})
    file(STRINGS ${file} lines REGEX "${pattern}")
  endif()
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . version)
  set(${variable} "${version}" PARENT_SCOPE)
endfunction()

function(sm_ll_add_omitted_headers)
  find_file(OPENMPI_MPI_HEADER mpi.h PATHS ${openmpi_incdirs} NO_DEFAULT_PATH REQUIRED)
  sm_ll_read_version(installed ${OPENMPI_MPI_HEADER} "^#define OMPI_(MAJOR|MINOR|RELEASE)_VERSION")
  sm_ll_read_version(offered "${SM_LL_OPENMPI_SOURCE}/VERSION" "^(major|minor|release)=")
  if(NOT offered STREQUAL installed)
    if(offered)
      set(cause "SM_LL_OPENMPI_SOURCE holds version ${offered}. ")
    elseif(SM_LL_OPENMPI_SOURCE)
      set(cause "${SM_LL_OPENMPI_SOURCE} is not such a tree. ")
    endif()
    message(FATAL_ERROR "This Open MPI omits some of its headers, so the build needs the source tree of version "
                        "${installed}. ${cause}Unpack the release's archive (Debian: apt-get source openmpi), and "
                        "name the folder with -DSM_LL_OPENMPI_SOURCE=/path/to/openmpi-${installed}. "
                        "It need not be configured or built.")
  endif()
  # Last, so that every header which is installed wins.
  target_compile_options(openmpi INTERFACE -idirafter${SM_LL_OPENMPI_SOURCE})
endfunction()

add_library(openmpi INTERFACE)
target_include_directories(openmpi SYSTEM INTERFACE ${openmpi_incdirs} ${OPENMPI_INTERNAL_HEADERS})
target_link_libraries(openmpi INTERFACE ${OPENMPI_MPI_LIBRARY} PkgConfig::hwloc)
# Our libraries name libmpi alone, which brings the rest. Its file name is the same in 4.1 and 5.0, so they
# load into the wrong version far enough to say so, or to keep quiet.
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
target_link_libraries(openmpi INTERFACE $<${is_program}:${OPENMPI_PAL_LIBRARY}>)

if(EXISTS ${OPENMPI_INTERNAL_HEADERS}/opal/mca/pmix/pmix-internal.h)  # Open MPI 5.
  find_path(OPENMPI_PMIX_HEADERS pmix.h HINTS ${openmpi_incdirs} /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include
            DOC "The headers of the PMIx that Open MPI was built with" REQUIRED)
  find_library(OPENMPI_PMIX_LIBRARY pmix HINTS ${openmpi_libdirs} ${OPENMPI_PMIX_HEADERS}/../lib REQUIRED)
  target_include_directories(openmpi SYSTEM INTERFACE ${OPENMPI_PMIX_HEADERS})
  target_link_libraries(openmpi INTERFACE $<${is_program}:${OPENMPI_PMIX_LIBRARY}>)
  if(NOT EXISTS ${OPENMPI_INTERNAL_HEADERS}/opal/mca/threads/pthreads/threads_pthreads.h)
    sm_ll_add_omitted_headers()
  endif()
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(openmpi INTERFACE -mcx16)  # Its free lists swap 16 bytes inline.
endif()

# Open MPI opens components RTLD_GLOBAL and closes them early: export one symbol, and never unload.
function(sm_ll_add_component name)
  add_library(${name} MODULE ${ARGN})
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${name}.exports)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${name}_component; local: *; };\n")
  target_link_libraries(${name} PRIVATE sm_ll_compat)
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES PREFIX "" INSTALL_RPATH "$ORIGIN/.."
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_COMPONENTDIR})
  install(TARGETS ${name} DESTINATION ${SM_LL_COMPONENTDIR})
endfunction()
