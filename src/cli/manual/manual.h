// Documents that are generated from the option tables.
#pragma once

#include <string>

// Documents that are generated from the commands' option tables.
namespace onmt {

// docs/reference/options.md.
std::string options_page();
// Each command's options by name, with their types, defaults and file roles.
std::string options_as_json();
// The end of docs/guides/migration.md.
std::string opennmt_status_tables();
// onmt(1), in roff.
std::string man_page();
std::string bash_completion();

}  // namespace onmt
