add_subdirectory(cases)
if(TARGET onmt_backend_cpu)
  onmt_test(backend LINKS onmt_backend_cases onmt_backend_cpu)
endif()
