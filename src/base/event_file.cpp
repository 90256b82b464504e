// Writes TensorBoard event files.
#include "onmt/base/event_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <filesystem>
#include <protozero/pbf_writer.hpp>

#include "onmt/base/error.h"
#include "onmt/base/paths.h"

// An event file is a TFRecord stream of protocol buffers (tensorflow/core/util/event.proto).
namespace onmt {
namespace {

// Field numbers, message by message.
enum EventField : protozero::pbf_tag_type {
  kEventWallTime = 1,
  kEventStep = 2,
  kEventFileVersion = 3,
  kEventSummary = 5,
  kEventSessionLog = 7,

  kSummaryValue = 1,

  kValueTag = 1,
  kValueSimple = 2,

  kSessionStatus = 1,
};
constexpr int kSessionStart = 1;

template <typename Number>
std::string little_endian_bytes(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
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
  std::string version;
  protozero::pbf_writer(version).add_string(kEventFileVersion, "brain.Event:2");
  write_event(0, version);
  std::string start;
  protozero::pbf_writer event(start);
  protozero::pbf_writer(event, kEventSessionLog).add_enum(kSessionStatus, kSessionStart);
  write_event(first_step, start);
}

void EventFile::add_scalar(std::string_view tag, std::int64_t step, double value) {
  std::string content;
  {
    protozero::pbf_writer event(content);
    protozero::pbf_writer summary(event, kEventSummary);
    protozero::pbf_writer scalar(summary, kSummaryValue);
    scalar.add_string(kValueTag, tag.data(), tag.size());
    scalar.add_float(kValueSimple, static_cast<float>(value));
  }
  write_event(step, content);
}

void EventFile::write_event(std::int64_t step, const std::string& content) {
  std::string event;
  protozero::pbf_writer fields(event);
  fields.add_double(kEventWallTime, seconds_since_1970());
  fields.add_int64(kEventStep, step);
  event += content;
  const std::string record =
      with_checksum(little_endian_bytes<std::uint64_t>(event.size())) + with_checksum(event);
  if (std::fwrite(record.data(), record.size(), 1, file_.get()) != 1 ||
      std::fflush(file_.get()) != 0) {
    fail();
  }
}

void EventFile::fail() const {
  throw RunError(fmt::format("cannot write {}: {}", path_, system_reason()));
}

}  // namespace onmt
