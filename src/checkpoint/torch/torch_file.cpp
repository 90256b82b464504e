// Reads and writes the files of torch.save.
#include "checkpoint/torch/torch_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace onmt {
namespace {

constexpr std::string_view kZipMagic = "PK\x03\x04";
// A pickle of the number 0x1950a86a20f9469cfc6c.
constexpr std::string_view kLegacyMagic =
    "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr const char* kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr const char* kByteStorage = "torch.ByteStorage";
// As DType.
constexpr std::array kFloatStorages = {"torch.FloatStorage", "torch.HalfStorage",
                                       "torch.BFloat16Storage"};

// A storage's id is ("storage", type, key, device, elements).
const std::string& storage_type(const Value& id) {
  return id.item(1).text();
}

const std::string& storage_key(const Value& id) {
  if (id.item(2).text().size() > 64) throw Malformed("it has a damaged storage name");
  return id.item(2).text();
}

std::optional<DType> float_type(const Value& id) {
  const auto found = std::find(kFloatStorages.begin(), kFloatStorages.end(), storage_type(id));
  if (found == kFloatStorages.end()) return std::nullopt;
  return static_cast<DType>(found - kFloatStorages.begin());
}

std::size_t storage_element_bytes(const Value& id) {
  if (const auto dtype = float_type(id)) return size_of(*dtype);
  const std::string& type = storage_type(id);
  if (type.ends_with("LongStorage") || type.ends_with("DoubleStorage")) return 8;
  if (type.ends_with("IntStorage")) return 4;
  return type.ends_with("ShortStorage") ? 2 : 1;
}

bool is_call_of(const Value& value, std::string_view callee) {
  return value.kind() == Value::Kind::kObject && value.text() == callee;
}

// The call (storage, offset, shape, strides, ...), also from within a Parameter.
const Value& tensor_call(const Value& record) {
  const Value& call =
      is_call_of(record, "torch._utils._rebuild_parameter") ? record.item(0) : record;
  if (!is_call_of(call, kRebuildTensor))
    throw Malformed("it has other data where a tensor belongs");
  return call;
}

Shape integers_of(const Value& list) {
  Shape integers;
  for (const Value& item : list.items()) {
    integers.push_back(item.integer());
    if (integers.size() > 8) throw Malformed("a tensor has too many dimensions");
  }
  return integers;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

// Copies a strided view, such as a transposed matrix, into row-major order.
std::string gather_strided(std::string_view source, const Shape& shape, const Shape& strides,
                           std::size_t element_bytes) {
  std::string dense(checked_elements(shape) * element_bytes, '\0');
  const std::size_t available = source.size() / element_bytes;
  for (std::size_t index = 0; index < dense.size() / element_bytes; ++index) {
    std::size_t rest = index;
    std::size_t from = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      from += rest % shape[axis] * strides[axis];
    }
    if (from >= available) throw Malformed("a tensor reaches beyond its storage");
    std::memcpy(&dense[index * element_bytes], &source[from * element_bytes], element_bytes);
  }
  return dense;
}

}  // namespace

bool has_torch_magic(std::string_view bytes) {
  return bytes.starts_with(kZipMagic) || bytes.starts_with(kLegacyMagic);
}

TorchFile::TorchFile(const std::string& path) : file_(std::make_shared<const MappedFile>(path)) {
  if (!has_torch_magic(file_->bytes())) {
    throw Malformed(file_->bytes().empty() ? "it is empty" : "it is not a PyTorch file");
  }
  if (file_->bytes().starts_with(kZipMagic)) {
    open_zip();
  } else {
    open_legacy();
  }
}

// One folder, of any name, holds data.pkl and data/KEY for each storage.
void TorchFile::open_zip() {
  for (const auto& [full_name, entry] : index_zip(file_->bytes())) {
    const std::string name = full_name.substr(full_name.find('/') + 1);
    if (name.starts_with("data/")) storages_[name.substr(name.find('/') + 1)] = entry;
    if (name == "byteorder" && entry.bytes != "little") throw Malformed("it is big-endian");
    if (name == "data.pkl" && !pickle_) {
      pickle_.emplace(entry.bytes);
      ZipEntry{entry.bytes.substr(0, entry.bytes.size() - pickle_->rest().size()), entry.crc}
          .verify();
    }
  }
  if (!pickle_) throw Malformed("it is a zip file but not a PyTorch one");
}

// Five pickles (magic, version, system, document, storage keys), then each storage as a count of
// elements and their bytes.
void TorchFile::open_legacy() {
  std::string_view rest = file_->bytes();
  for (int skipped = 0; skipped < 3; ++skipped) rest = Pickle(rest).rest();
  pickle_.emplace(rest);
  std::map<std::string, std::size_t> element_bytes;
  for (const Value& id : pickle_->persistent_ids()) {
    element_bytes[storage_key(id)] = storage_element_bytes(id);
  }
  constexpr std::size_t kMaxKeyListBytes = std::size_t{1} << 20;
  const std::string_view key_bytes = pickle_->rest().substr(0, kMaxKeyListBytes);
  const Pickle keys(key_bytes);
  rest = pickle_->rest().substr(key_bytes.size() - keys.rest().size());
  for (const Value& key : keys.root().items()) {
    std::uint64_t count = 0;
    if (rest.size() < sizeof count) throw Malformed("it is cut short");
    std::memcpy(&count, rest.data(), sizeof count);
    rest.remove_prefix(sizeof count);
    if (!element_bytes.contains(key.text())) throw Malformed("it has a storage of unknown type");
    const std::size_t width = element_bytes[key.text()];
    if (count > rest.size() / width) throw Malformed("it is cut short");
    storages_[key.text()] = {rest.substr(0, count * width)};
    rest.remove_prefix(count * width);
  }
}

// Tied tensors share bytes, but a small file must not unfold into a huge model.
void TorchFile::charge(std::size_t bytes) {
  bytes_read_ += bytes;
  if (bytes_read_ > 8 * file_->bytes().size())
    throw Malformed("its tensors are larger than itself");
}

std::string_view TorchFile::storage(const Value& id) {
  const auto found = storages_.find(storage_key(id));
  if (found == storages_.end()) throw Malformed("a tensor's bytes are missing");
  ZipEntry& entry = found->second;
  if (entry.crc != 0) {
    charge(entry.bytes.size());
    entry.verify();
    entry.crc = 0;
    release_pages(entry.bytes);
  }
  return entry.bytes;
}

bool TorchFile::is_float_tensor(const Value& record) {
  return float_type(tensor_call(record).item(0)).has_value();
}

Shape TorchFile::shape_of(const Value& record) {
  return integers_of(tensor_call(record).item(2));
}

HostTensor TorchFile::tensor(const Value& record) {
  const Value& call = tensor_call(record);
  const std::optional<DType> dtype = float_type(call.item(0));
  if (!dtype) throw Malformed("a tensor is not float32, float16 or bfloat16");
  const std::size_t width = size_of(*dtype);
  const Shape shape = shape_of(record);
  const Shape strides = integers_of(call.item(3));
  const std::size_t size = checked_elements(shape) * width;
  if (size == 0 || strides.size() != shape.size()) throw Malformed("a tensor has a bad shape");
  charge(size);

  std::string_view source = storage(call.item(0));
  const std::size_t offset = call.item(1).integer();
  if (offset > source.size() / width || size > source.size() - offset * width) {
    throw Malformed("a tensor reaches beyond its storage");
  }
  source.remove_prefix(offset * width);
  if (strides == dense_strides(shape)) {
    return mapped_tensor(file_, source.substr(0, size), shape, *dtype);
  }
  return owned_tensor(gather_strided(source, shape, strides, width), shape, *dtype);
}

std::string_view TorchFile::bytes(const Value& record) {
  const Value& id = tensor_call(record).item(0);
  if (storage_type(id) != kByteStorage) throw Malformed("it has other data where bytes belong");
  return storage(id);
}

Value TorchWriter::add(const HostTensor& tensor) {
  owned_.push_back(tensor);
  return add_storage(kFloatStorages.at(static_cast<int>(tensor.dtype)), tensor.bytes(),
                     tensor.shape);
}

Value TorchWriter::add_bytes(std::string_view bytes) {
  return add_storage(kByteStorage, bytes, {static_cast<std::int64_t>(bytes.size())});
}

Value TorchWriter::add_storage(const char* type, std::string_view bytes, const Shape& shape) {
  const Value id = Value::object(
      kPersistentId, {"storage", Value::global(type), std::to_string(storages_.size()), "cpu",
                      checked_elements(shape)});
  storages_.push_back(bytes);
  const auto tuple_of = [](const Shape& sizes) {
    return Value::tuple({sizes.begin(), sizes.end()});
  };
  return Value::object(kRebuildTensor, {id, 0, tuple_of(shape), tuple_of(dense_strides(shape)),
                                        false, Value::object("collections.OrderedDict")});
}

void TorchWriter::write(const std::string& path, const Value& document) const {
  const std::string pickle = to_pickle(document);
  std::vector<std::pair<std::string, std::string_view>> entries = {
      {"archive/data.pkl", pickle}, {"archive/byteorder", "little"}, {"archive/version", "3\n"}};
  for (std::size_t key = 0; key < storages_.size(); ++key) {
    entries.emplace_back(fmt::format("archive/data/{}", key), storages_[key]);
  }
  write_zip(path, entries);
}

}  // namespace onmt
