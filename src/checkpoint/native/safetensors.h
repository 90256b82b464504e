// Reads and writes safetensors files.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/mapped_tensor.h"

namespace onmt {

using Metadata = std::map<std::string, std::string>;

// A tensor of any type as a safetensors file holds it. It does not own its bytes.
struct StoredTensor {
  std::string dtype;  // "F32", "U8", ...
  Shape shape;
  std::string_view bytes;  // empty if they are yet to come
  bool mapped = false;     // they lie in a mapped file

  static StoredTensor of(const HostTensor& tensor);
  bool is_float() const;
  std::size_t size() const;  // in bytes
  // Gives `read` the bytes in pieces. Mapped ones then leave resident memory.
  void read_pieces(const std::function<void(std::string_view)>& read) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Views of `tensors`, each named `prefix` + its own name.
StoredTensors stored_tensors(const TensorMap& tensors, const std::string& prefix = "");

// A mapped safetensors file. Opening reads the header alone, and throws DamagedFile unless the
// tensors that it lists fill the rest of the file exactly.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::string& path);

  const Metadata& metadata() const { return metadata_; }
  const StoredTensors& tensors() const { return tensors_; }

  // One of this file's tensors, which may outlive it. Throws Malformed unless it `is_float`.
  HostTensor load(const std::string& name) const;
  TensorMap load_floats() const;

 private:
  void parse_header();

  std::shared_ptr<const MappedFile> file_;
  Metadata metadata_;
  StoredTensors tensors_;
};

// Writes atomically, the tensors in any order and the header last. The format allows no gaps, so
// tensors whose sizes are multiples of 64 bytes come first, which aligns them to 64, and the others
// follow by descending alignment. Within one alignment, those named in `leading` come first, in
// that order, and then the rest by name.
class SafetensorsWriter {
 public:
  // It takes the tensors' types and shapes, and the length of the metadata. `tensors` must
  // outlive it.
  SafetensorsWriter(const std::string& path, const Metadata& metadata, const StoredTensors& tensors,
                    const std::vector<std::string>& leading);

  // The tensor's next bytes.
  void write(const std::string& name, std::string_view bytes);
  // `metadata` may differ from the first only in characters, such as a checksum's digits.
  void commit(const Metadata& metadata);

 private:
  struct Unwritten {
    std::size_t offset = 0;  // from the end of the header
    std::size_t size = 0;
  };

  std::string header_text(const Metadata& metadata) const;

  std::vector<const StoredTensors::value_type*> order_;
  std::map<std::string, Unwritten> unwritten_;
  std::size_t header_bytes_;
  AtomicFile file_;
};

// The same for tensors that are all at hand.
void write_safetensors(const std::string& path, const Metadata& metadata,
                       const StoredTensors& tensors);

}  // namespace onmt
