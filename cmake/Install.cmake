# What `cmake --install` and CPack lay out. `links` names the program's links.

include(GNUInstallDirs)

install(TARGETS onmt)
foreach(link ${links})
  install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${link} TYPE BIN)
endforeach()

set(manual ${PROJECT_BINARY_DIR}/manual)
file(MAKE_DIRECTORY ${manual}/completions)
add_custom_command(OUTPUT ${manual}/onmt.1 ${manual}/completions/onmt DEPENDS onmt
                   COMMAND $<TARGET_FILE:onmt> manual -format man > ${manual}/onmt.1
                   COMMAND $<TARGET_FILE:onmt> manual -format bash > ${manual}/completions/onmt)
add_custom_target(manual ALL DEPENDS ${manual}/onmt.1)
add_dependencies(programs manual)
# bash-completion loads the file that is named like the program.
foreach(link ${links})
  file(CREATE_LINK onmt ${manual}/completions/${link} SYMBOLIC)
endforeach()
install(FILES ${manual}/onmt.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY ${manual}/completions DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/data DESTINATION ${CMAKE_INSTALL_DATADIR}/onmt
        PATTERN *.py EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/tools/slurm DESTINATION ${CMAKE_INSTALL_DATADIR}/onmt
        USE_SOURCE_PERMISSIONS)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The onmt contributors")
set(CPACK_PACKAGE_DESCRIPTION "Trains and runs Transformer translation models on GPUs and CPUs.")
set(CPACK_PACKAGE_FILE_NAME onmt-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/BundleLibraries.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
