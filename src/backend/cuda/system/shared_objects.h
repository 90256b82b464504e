// Opens shared objects from CUDA toolkits and pip's packages.
#pragma once

#include <string>

namespace onmt::cuda {

// dlopen, which also looks in CUDA toolkits and in pip's nvidia-* packages. Null, with the loader's
// reason in `problem`, if the file is not found.
void* open_shared_object(const std::string& name, std::string& problem);

}  // namespace onmt::cuda
