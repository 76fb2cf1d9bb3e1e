# Finds the Open MPI of one mpicc, with its internal headers, and defines:
#   openmpi                 an interface target for code that includes those headers
#   PkgConfig::hwloc        the hwloc that it uses
#   SM_LL_OPENMPI_VERSION   such as 5.0.7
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

execute_process(COMMAND ${MPI_C_COMPILER} --showme:version OUTPUT_VARIABLE banner ERROR_VARIABLE banner)
string(REGEX MATCH "Open MPI ([0-9]+[.][0-9]+[.][0-9]+)" banner "${banner}")
set(SM_LL_OPENMPI_VERSION ${CMAKE_MATCH_1})
if(NOT SM_LL_OPENMPI_VERSION MATCHES "^(4[.]1|5[.]0)[.]")
  message(FATAL_ERROR "${MPI_C_COMPILER} is of Open MPI ${SM_LL_OPENMPI_VERSION}. sm_ll needs 4.1 or 5.0.")
endif()

find_file(OPENMPI_MPI_HEADER mpi.h HINTS ${openmpi_incdirs} REQUIRED)
find_library(OPENMPI_MPI_LIBRARY mpi HINTS ${openmpi_libdirs} REQUIRED)
find_library(OPENMPI_PAL_LIBRARY open-pal HINTS ${openmpi_libdirs} REQUIRED)
find_path(OPENMPI_INTERNAL_HEADERS opal/mca/btl/btl.h PATHS ${openmpi_incdirs} PATH_SUFFIXES openmpi
          NO_DEFAULT_PATH)
include(${CMAKE_CURRENT_LIST_DIR}/OpenMpiSource.cmake)

# We share structures with these libraries, so they must be the ones that Open MPI loads. Each NAME_folder is
# empty if Open MPI holds a renamed copy instead, as 4.1 may.
execute_process(COMMAND ldd ${OPENMPI_PAL_LIBRARY} OUTPUT_VARIABLE loaded COMMAND_ERROR_IS_FATAL ANY)
foreach(name hwloc event pmix)
  set(${name}_folder)
  if(loaded MATCHES "lib${name}[^ ]* => (/[^\n]*) [(]")
    file(REAL_PATH ${CMAKE_MATCH_1} library)
    get_filename_component(${name}_folder ${library} DIRECTORY)
  endif()
endforeach()

set(openmpi_headers ${openmpi_incdirs})
set(configure_options)
# Finds a header of such a library, and tells Open MPI's configure where both are.
macro(sm_ll_use_library variable header name option)
  find_path(${variable} ${header} HINTS ${${name}_folder}/../include ${openmpi_incdirs} ${ARGN}
            DOC "The folder of the ${header} that Open MPI was built with" REQUIRED)
  get_filename_component(prefix ${${variable}} DIRECTORY)
  list(APPEND openmpi_headers ${${variable}})
  list(APPEND configure_options --with-${option}=${prefix} --with-${option}-libdir=${${name}_folder})
endmacro()

if(hwloc_folder)
  sm_ll_use_library(OPENMPI_HWLOC_HEADERS hwloc.h hwloc hwloc)
  set(ENV{PKG_CONFIG_PATH} "${hwloc_folder}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
  pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
else()
  list(APPEND configure_options --with-hwloc=internal)
endif()
if(event_folder)
  sm_ll_use_library(OPENMPI_EVENT_HEADERS event.h event libevent)
else()
  list(APPEND configure_options --with-libevent=internal)
endif()
if(SM_LL_OPENMPI_VERSION VERSION_GREATER_EQUAL 5)
  find_library(OPENMPI_PMIX_LIBRARY pmix HINTS ${pmix_folder} ${openmpi_libdirs} REQUIRED)
  find_path(OPENMPI_PMIX_HEADERS pmix.h HINTS ${pmix_folder}/../include ${openmpi_incdirs})
  set(written ${PROJECT_BINARY_DIR}/open-mpi/pmix/include)
  if(NOT OPENMPI_PMIX_HEADERS)
    sm_ll_write_pmix_headers(${written})
  endif()
  sm_ll_use_library(OPENMPI_PMIX_HEADERS pmix.h pmix pmix ${written})
else()
  list(APPEND configure_options --with-pmix=internal)  # Only a component of Open MPI's calls it.
endif()

add_library(openmpi INTERFACE)
if(OPENMPI_INTERNAL_HEADERS)
  set(roots ${OPENMPI_INTERNAL_HEADERS})
  if(SM_LL_OPENMPI_VERSION VERSION_GREATER_EQUAL 5 AND
     NOT EXISTS ${OPENMPI_INTERNAL_HEADERS}/opal/mca/threads/pthreads/threads_pthreads.h)
    sm_ll_require_source()
    target_compile_options(openmpi INTERFACE -idirafter${SM_LL_OPENMPI_SOURCE})  # Each installed header wins.
  endif()
else()
  sm_ll_generate_headers(roots ${configure_options})
  list(APPEND roots ${SM_LL_OPENMPI_SOURCE}/opal/include ${SM_LL_OPENMPI_SOURCE}/ompi/include
       ${SM_LL_OPENMPI_SOURCE}/orte/include ${SM_LL_OPENMPI_SOURCE})
endif()

# Sets `variable` to those of the folders that exist below one of the roots.
function(sm_ll_find_below_roots variable)
  set(patterns)
  foreach(folder IN LISTS ARGN)
    list(TRANSFORM roots APPEND /${folder} OUTPUT_VARIABLE candidates)
    list(APPEND patterns ${candidates})
  endforeach()
  file(GLOB found ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

if(NOT hwloc_folder)
  sm_ll_find_below_roots(bundled opal/mca/hwloc/hwloc2*/hwloc/include)
  add_library(PkgConfig::hwloc INTERFACE IMPORTED)
  target_include_directories(PkgConfig::hwloc INTERFACE ${bundled})
  target_link_libraries(PkgConfig::hwloc INTERFACE ${OPENMPI_PAL_LIBRARY})
endif()
if(NOT event_folder)
  sm_ll_find_below_roots(bundled opal/mca/event/libevent2*/libevent opal/mca/event/libevent2*/libevent/include)
  list(APPEND roots ${bundled})
endif()

target_include_directories(openmpi SYSTEM INTERFACE ${openmpi_headers} ${roots})
target_link_libraries(openmpi INTERFACE ${OPENMPI_MPI_LIBRARY} PkgConfig::hwloc)
# Our libraries name libmpi alone, which brings the rest. Its file name is the same in 4.1 and 5.0, so they
# load into the wrong version far enough to say so, or to keep quiet.
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
target_link_libraries(openmpi INTERFACE $<${is_program}:${OPENMPI_PAL_LIBRARY}>
                      $<${is_program}:${OPENMPI_PMIX_LIBRARY}>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(openmpi INTERFACE -mcx16)  # Its free lists swap 16 bytes inline.
endif()

# Headers that do not fit the libraries stop the build, before they can crash a job.
add_executable(check_headers ${CMAKE_CURRENT_LIST_DIR}/check_headers.cpp ${PROJECT_SOURCE_DIR}/mca/compat/fingerprint.cpp)
target_link_libraries(check_headers PRIVATE openmpi ${CMAKE_DL_LIBS})
add_custom_command(OUTPUT headers_fit COMMAND check_headers COMMAND ${CMAKE_COMMAND} -E touch headers_fit
                   DEPENDS check_headers COMMENT "Comparing Open MPI's headers with its libraries")
add_custom_target(fitting_headers DEPENDS headers_fit)

# Open MPI opens components RTLD_GLOBAL and closes them early: export one symbol, and never unload.
function(sm_ll_add_component name)
  add_library(${name} MODULE ${ARGN})
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${name}.exports)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${name}_component; local: *; };\n")
  target_link_libraries(${name} PRIVATE sm_ll_compat)
  add_dependencies(${name} fitting_headers)
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES PREFIX "" INSTALL_RPATH "$ORIGIN/.."
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SM_LL_COMPONENTDIR})
  install(TARGETS ${name} DESTINATION ${SM_LL_COMPONENTDIR})
endfunction()
