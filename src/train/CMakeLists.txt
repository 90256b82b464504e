find_package(nlohmann_json REQUIRED)
onmt_library(train USES checkpoint infer data comm model LINKS nlohmann_json::nlohmann_json)
