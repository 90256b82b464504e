// Stands in for system/cudnn.cpp in a build without cuDNN's headers.
#include "backend/cuda/attention/cudnn_api.h"

namespace onmt::cuda {

std::unique_ptr<Cudnn> open_cudnn(const CudnnTarget& /*target*/) {
  throw CudnnRefusal(
      "this program was built without cuDNN, which needs the headers of cuDNN 9 and of the package "
      "nvidia-cudnn-frontend");
}

}  // namespace onmt::cuda
