onmt_library(infer USES model text comm backend_cpu)
# The host's share of a decoding step.
set_source_files_properties(search.cpp pools.cpp scheduler.cpp round.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
