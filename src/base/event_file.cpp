// Writes TensorBoard event files.
#include "onmt/base/event_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <chrono>
#include <filesystem>

#include "onmt/base/error.h"

// An event file is a TFRecord stream of protocol buffers (tensorflow/core/util/event.proto). The
// six fields written here do not justify a dependency on protobuf and its compiler.
namespace onmt {
namespace {

// A field's number times 8, plus its wire type.
enum FieldKey : char {
  kEventWallTime = 1 * 8 + 1,
  kEventStep = 2 * 8,
  kEventFileVersion = 3 * 8 + 2,
  kEventSummary = 5 * 8 + 2,
  kEventSessionLog = 7 * 8 + 2,
  kSummaryValue = 1 * 8 + 2,
  kValueTag = 1 * 8 + 2,
  kValueSimple = 2 * 8 + 5,
  kSessionStatus = 1 * 8,
};
constexpr int kSessionStart = 1;

template <typename Number>
std::string little_endian_bytes(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string varint_field(FieldKey key, std::uint64_t number) {
  std::string bytes(1, key);
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string bytes_field(FieldKey key, std::string_view content) {
  return varint_field(key, content.size()).append(content);
}

// The bytes, then their CRC-32C in TFRecord's masked form.
std::string with_checksum(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78U : 0);
  }
  return bytes + little_endian_bytes(std::rotr(~crc, 15) + 0xA282EAD8U);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

// TensorBoard reads the files of a folder in the order of their names.
EventFile::EventFile(const std::string& folder, std::int64_t first_step)
    : path_(
          fmt::format("{}/events.out.tfevents.{:.6f}.{}", folder, seconds_since_1970(), getpid())),
      file_(nullptr, std::fclose) {
  std::error_code reported_by_fopen;
  std::filesystem::create_directories(folder, reported_by_fopen);
  file_.reset(std::fopen(path_.c_str(), "wbe"));
  if (!file_) fail();
  write_event(0, bytes_field(kEventFileVersion, "brain.Event:2"));
  write_event(first_step,
              bytes_field(kEventSessionLog, varint_field(kSessionStatus, kSessionStart)));
}

void EventFile::add_scalar(std::string_view tag, std::int64_t step, double value) {
  const std::string scalar = bytes_field(kValueTag, tag) + static_cast<char>(kValueSimple) +
                             little_endian_bytes(static_cast<float>(value));
  write_event(step, bytes_field(kEventSummary, bytes_field(kSummaryValue, scalar)));
}

void EventFile::write_event(std::int64_t step, const std::string& content) {
  const std::string event = static_cast<char>(kEventWallTime) +
                            little_endian_bytes(seconds_since_1970()) +
                            varint_field(kEventStep, step) + content;
  const std::string record =
      with_checksum(little_endian_bytes<std::uint64_t>(event.size())) + with_checksum(event);
  if (std::fwrite(record.data(), record.size(), 1, file_.get()) != 1 ||
      std::fflush(file_.get()) != 0) {
    fail();
  }
}

void EventFile::fail() const {
  throw RunError(fmt::format("cannot write {}: {}", path_, std::generic_category().message(errno)));
}

}  // namespace onmt
