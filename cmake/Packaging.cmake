# The licence and the manual in an install, and the .deb that `cpack` makes.
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/sm-ll RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/sm-ll PATTERN man EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/sm_ll.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME sm-ll)  # Debian allows no underscore.
set(CPACK_PACKAGE_CONTACT "The sm_ll authors")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# Otherwise CPack makes its staging folder the prefix, and env.sh would name that.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Source /usr/share/sm_ll/env.sh, then run: mpirun --mca btl sm_ll,openib ./app")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(depends)
set(recommends)
if(TARGET sm_ll_compat)
  # The components load into one release of Open MPI, of any Debian revision.
  list(APPEND depends "openmpi-bin (>= ${SM_LL_OPENMPI_VERSION})" "openmpi-bin (<< ${SM_LL_OPENMPI_VERSION}.0)")
endif()
if(TARGET mca_btl_openib)
  list(APPEND recommends ibverbs-providers)
endif()
if(TARGET sm_ll-mpibench)
  list(APPEND depends python3)
  list(APPEND recommends python3-matplotlib)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
list(JOIN recommends ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)
include(CPack)
