find_package(EXPAT 2.4 REQUIRED)  # which limits the expansion of entities
find_package(ICU REQUIRED COMPONENTS uc i18n)
find_package(nlohmann_json REQUIRED)
onmt_library(documents HOT USES base text
             LINKS EXPAT::EXPAT ICU::uc ICU::i18n nlohmann_json::nlohmann_json)
