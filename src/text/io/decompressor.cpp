// Unpacks compressed streams.
#include "text/io/decompressor.h"

#define ZLIB_CONST
#include <fmt/core.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <new>
#include <utility>

#include "onmt/base/error.h"

namespace onmt {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr std::string_view kZstdMagic = "\x28\xB5\x2F\xFD";
constexpr std::string_view kZstdSkippableMagic = "\x50\x2A\x4D\x18";  // pzstd starts with it

class GzipDecompressor final : public Decompressor {
 public:
  explicit GzipDecompressor(std::string name) : name_(std::move(name)) {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecompressor() override { inflateEnd(&stream_); }
  GzipDecompressor(const GzipDecompressor&) = delete;
  GzipDecompressor& operator=(const GzipDecompressor&) = delete;

  std::size_t unpack(std::string_view& input, std::span<char> output) override {
    if (at_member_end_) {
      // Block devices and some archivers pad with zeros, which gzip itself ignores.
      input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
      if (input.empty()) return 0;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw UserError(fmt::format("{}: the gzip data is damaged ({}); copy the file again", name_,
                                  stream_.msg != nullptr ? stream_.msg : "no detail"));
    }
    at_member_end_ = status == Z_STREAM_END;
    input.remove_prefix(input.size() - stream_.avail_in);
    return output.size() - stream_.avail_out;
  }

  bool at_member_end() const override { return at_member_end_; }

 private:
  std::string name_;
  z_stream stream_{};
  bool at_member_end_ = false;
};

class ZstdDecompressor final : public Decompressor {
 public:
  explicit ZstdDecompressor(std::string name) : name_(std::move(name)) {
    if (!context_) throw std::bad_alloc();
  }

  std::size_t unpack(std::string_view& input, std::span<char> output) override {
    if (at_member_end_ && input.empty()) return 0;
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_isError(status) != 0) {
      throw UserError(fmt::format("{}: the zstd data cannot be read ({}); test it with `zstd -t`",
                                  name_, ZSTD_getErrorName(status)));
    }
    at_member_end_ = status == 0;
    input.remove_prefix(in.pos);
    return out.pos;
  }

  bool at_member_end() const override { return at_member_end_; }

 private:
  std::string name_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool at_member_end_ = false;
};

const char* unsupported_compression(std::string_view head) {
  if (head.starts_with("\xFD\x37zXZ\0"sv)) return "xz";
  if (head.starts_with("PK\x03\x04")) return "zip";
  if (head.starts_with("BZh") && head.find("1AY&SY") == 4) return "bzip2";
  return nullptr;
}

}  // namespace

bool is_partial_magic(std::string_view head) {
  const auto continues = [&](std::string_view magic) {
    return head.size() < magic.size() && magic.starts_with(head);
  };
  return continues(kGzipMagic) || continues(kZstdMagic) || continues(kZstdSkippableMagic);
}

std::unique_ptr<Decompressor> make_decompressor(std::string_view head, const std::string& name) {
  if (head.starts_with(kGzipMagic)) return std::make_unique<GzipDecompressor>(name);
  if (head.starts_with(kZstdMagic) || head.starts_with(kZstdSkippableMagic)) {
    return std::make_unique<ZstdDecompressor>(name);
  }
  if (const char* format = unsupported_compression(head)) {
    throw UserError(
        fmt::format("{} is compressed with {}; unpack it, or use gzip or zstd", name, format));
  }
  return nullptr;
}

}  // namespace onmt
