#pragma once

#include <string>

namespace onmt {

// Creates the folders above the file `path`. Throws UserError if it cannot.
void create_folders_for(const std::string& path);

}  // namespace onmt
