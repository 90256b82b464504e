// Reads and writes the files of torch.save.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/mapped_tensor.h"
#include "checkpoint/torch/pickle.h"
#include "checkpoint/torch/zip.h"

namespace onmt {

// Whether a file that starts with `bytes` looks like the output of torch.save.
bool has_torch_magic(std::string_view bytes);

// A file of torch.save, as a zip or in the format before PyTorch 1.6. Opening reads the pickle
// alone; a tensor's bytes are read when it is asked for. Everything throws Malformed.
class TorchFile {
 public:
  explicit TorchFile(const std::string& path);

  // It, and all values reached from it, are valid while this file lives.
  const Value& root() const { return pickle_->root(); }

  static bool is_float_tensor(const Value& record);
  static Shape shape_of(const Value& record);
  // The result may outlive this file.
  HostTensor tensor(const Value& record);
  // The contents of a one-dimensional uint8 tensor.
  std::string_view bytes(const Value& record);

 private:
  void open_zip();
  void open_legacy();
  std::string_view storage(const Value& id);
  void charge(std::size_t bytes);

  std::shared_ptr<const MappedFile> file_;
  std::optional<Pickle> pickle_;
  std::map<std::string, ZipEntry> storages_;
  std::size_t bytes_read_ = 0;
};

// Collects tensors, and writes a document that refers to them as torch.save would.
class TorchWriter {
 public:
  // Each returns the record to put in the document. Records may be used more than once.
  Value add(const HostTensor& tensor);
  Value add_bytes(std::string_view bytes);  // which must outlive `write`

  void write(const std::string& path, const Value& document) const;

 private:
  Value add_storage(const char* type, std::string_view bytes, const Shape& shape);

  std::vector<HostTensor> owned_;
  std::vector<std::string_view> storages_;
};

}  // namespace onmt
