// Reads and writes safetensors files.
#include "checkpoint/native/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "checkpoint/malformed.h"
#include "onmt/checkpoint/checkpoint.h"

namespace onmt {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kMaxHeaderBytes = std::size_t{64} << 20;
constexpr std::size_t kDataAlignment = 64;
constexpr std::array<std::string_view, 3> kFloatTypes = {"F32", "F16", "BF16"};  // as DType

std::size_t stored_element_bytes(const std::string& dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 1;
  if (dtype == "F16" || dtype == "BF16" || dtype == "I16" || dtype == "U16") return 2;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F64" || dtype == "I64" || dtype == "U64") return 8;
  throw Malformed(fmt::format("a tensor has the unknown type '{:.20}'", dtype));
}

StoredTensor parse_stored_tensor(const Json& entry, std::string_view data) {
  StoredTensor tensor{.dtype = entry.at("dtype").get<std::string>(), .mapped = true};
  for (const Json& extent : entry.at("shape")) tensor.shape.push_back(whole_number(extent));
  const std::size_t size = tensor.size();
  const std::size_t begin = whole_number(entry.at("data_offsets").at(0));
  const std::size_t end = whole_number(entry.at("data_offsets").at(1));
  if (end < begin || end - begin != size) throw Malformed("a tensor's size contradicts its shape");
  if (end > data.size()) throw Malformed("it is cut short");
  tensor.bytes = data.substr(begin, size);
  return tensor;
}

void require_exact_tiling(const StoredTensors& tensors, std::string_view data) {
  std::vector<std::pair<const char*, std::size_t>> ranges;
  for (const auto& [name, tensor] : tensors) {
    ranges.emplace_back(tensor.bytes.data(), tensor.bytes.size());
  }
  std::sort(ranges.begin(), ranges.end());
  const char* next = data.data();
  for (const auto& [start, size] : ranges) {
    if (start != next) throw Malformed("its tensors overlap or leave gaps");
    next += size;
  }
  if (next != data.data() + data.size()) throw Malformed("it has bytes after its last tensor");
}

std::vector<const StoredTensors::value_type*> file_order(const StoredTensors& tensors,
                                                         const std::vector<std::string>& leading) {
  std::map<std::string, std::size_t> ranks;
  for (const std::string& name : leading) ranks.emplace(name, ranks.size());
  const auto key = [&](const StoredTensors::value_type* named) {
    const auto rank = ranks.find(named->first);
    return std::pair(kDataAlignment - std::gcd(named->second.size(), kDataAlignment),
                     rank == ranks.end() ? ranks.size() : rank->second);
  };
  std::vector<const StoredTensors::value_type*> order;
  for (const auto& named : tensors) order.push_back(&named);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

}  // namespace

StoredTensor StoredTensor::of(const HostTensor& tensor) {
  return {std::string(kFloatTypes.at(static_cast<int>(tensor.dtype))), tensor.shape,
          tensor.data ? tensor.bytes() : std::string_view(), tensor.is_mapped()};
}

StoredTensors stored_tensors(const TensorMap& tensors, const std::string& prefix) {
  StoredTensors stored;
  for (const auto& [name, tensor] : tensors) stored[prefix + name] = StoredTensor::of(tensor);
  return stored;
}

std::size_t StoredTensor::size() const {
  return checked_elements(shape) * stored_element_bytes(dtype);
}

void StoredTensor::read_pieces(const std::function<void(std::string_view)>& read) const {
  constexpr std::size_t kPieceBytes = std::size_t{16} << 20;
  for (std::size_t first = 0; first < bytes.size(); first += kPieceBytes) {
    read(bytes.substr(first, kPieceBytes));
    if (mapped) release_pages(bytes.substr(0, first + kPieceBytes));
  }
}

bool StoredTensor::is_float() const {
  return std::find(kFloatTypes.begin(), kFloatTypes.end(), dtype) != kFloatTypes.end();
}

SafetensorsFile::SafetensorsFile(const std::string& path)
    : file_(std::make_shared<const MappedFile>(path)) {
  reading<DamagedFile>(path + " is damaged, or is not a model file", [&] { parse_header(); });
}

void SafetensorsFile::parse_header() {
  const std::string_view bytes = file_->bytes();
  if (bytes.empty()) throw Malformed("it is empty");
  if (bytes.size() <= kLengthBytes || bytes[kLengthBytes] != '{') {
    throw Malformed("it has no safetensors header");
  }
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), kLengthBytes);
  if (header_bytes > kMaxHeaderBytes) throw Malformed("its header claims more than 64 MiB");
  if (header_bytes > bytes.size() - kLengthBytes) throw Malformed("it is cut short");

  const Json header = read_json(bytes.substr(kLengthBytes, header_bytes));
  const std::string_view data = bytes.substr(kLengthBytes + header_bytes);
  for (const auto& entry : header.items()) {
    if (entry.key() != "__metadata__") {
      tensors_[entry.key()] = parse_stored_tensor(entry.value(), data);
    } else if (!entry.value().is_null()) {
      metadata_ = entry.value().get<Metadata>();
    }
  }
  require_exact_tiling(tensors_, data);
}

HostTensor SafetensorsFile::load(const std::string& name) const {
  const StoredTensor& tensor = tensors_.at(name);
  if (!tensor.is_float()) {
    throw Malformed(fmt::format("{} has type {}, not F32, F16 or BF16", name, tensor.dtype));
  }
  const auto type = std::find(kFloatTypes.begin(), kFloatTypes.end(), tensor.dtype);
  return mapped_tensor(file_, tensor.bytes, tensor.shape,
                       static_cast<DType>(type - kFloatTypes.begin()));
}

TensorMap SafetensorsFile::load_floats() const {
  TensorMap floats;
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.is_float()) floats[name] = load(name);
  }
  return floats;
}

SafetensorsWriter::SafetensorsWriter(const std::string& path, const Metadata& metadata,
                                     const StoredTensors& tensors,
                                     const std::vector<std::string>& leading)
    : order_(file_order(tensors, leading)),
      header_bytes_(header_text(metadata).size()),
      file_(path) {
  if (header_bytes_ > kMaxHeaderBytes) {
    throw RunError(fmt::format("cannot write {}: its header would exceed 64 MiB", path));
  }
  std::size_t offset = 0;
  for (const auto* named : order_) {
    unwritten_[named->first] = {offset, named->second.size()};
    offset += named->second.size();
  }
}

std::string SafetensorsWriter::header_text(const Metadata& metadata) const {
  Json header = {{"__metadata__", metadata}};
  std::size_t offset = 0;
  for (const auto* named : order_) {
    const StoredTensor& tensor = named->second;
    header[named->first] = {{"dtype", tensor.dtype},
                            {"shape", tensor.shape},
                            {"data_offsets", {offset, offset + tensor.size()}}};
    offset += tensor.size();
  }
  std::string text = json_text(header);
  text.resize(round_up(text.size() + kLengthBytes, kDataAlignment) - kLengthBytes, ' ');
  return text;
}

void SafetensorsWriter::write(const std::string& name, std::string_view bytes) {
  Unwritten& rest = unwritten_.at(name);
  require(bytes.size() <= rest.size, "a tensor was given more bytes than its shape has");
  file_.write_at(kLengthBytes + header_bytes_ + rest.offset, bytes);
  rest = {rest.offset + bytes.size(), rest.size - bytes.size()};
}

void SafetensorsWriter::commit(const Metadata& metadata) {
  for (const auto& [name, rest] : unwritten_) require(rest.size == 0, "a tensor is incomplete");
  const std::string text = header_text(metadata);
  const std::uint64_t length = text.size();
  require(length == header_bytes_, "a header has changed its length");
  file_.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file_.write(text);
  file_.commit();
}

void write_safetensors(const std::string& path, const Metadata& metadata,
                       const StoredTensors& tensors) {
  SafetensorsWriter writer(path, metadata, tensors, {});
  for (const auto& named : tensors) {
    named.second.read_pieces([&](std::string_view piece) { writer.write(named.first, piece); });
  }
  writer.commit(metadata);
}

}  // namespace onmt
