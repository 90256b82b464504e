// Unpacks gzip, zstd, xz and bzip2, each with its own library.
#include "text/io/decompressor.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <fmt/core.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <new>

#include "onmt/base/error.h"

namespace onmt {
namespace {

using namespace std::string_view_literals;

// zlib, liblzma and libbz2 name their streams' buffers alike.
template <typename Stream>
void point_at(Stream& stream, std::string_view input, std::span<char> output) {
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<decltype(stream.next_out)>(output.data());
  stream.avail_out = output.size();
}

class Gzip final : public Decompressor {
 public:
  ~Gzip() override { inflateEnd(&stream_); }

 private:
  void start_member() override {
    constexpr int kGzipWrapper = 16;
    inflateEnd(&stream_);
    if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  }

  Progress advance(std::string_view input, std::span<char> output) override {
    point_at(stream_, input, output);
    const int status = inflate(&stream_, Z_NO_FLUSH);
    const bool sound = status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR;
    return {stream_.avail_in, stream_.avail_out, status == Z_STREAM_END,
            sound ? nullptr : zError(status)};
  }

  z_stream stream_{};
};

class Zstd final : public Decompressor {
  void start_member() override {
    if (!context_) throw std::bad_alloc();
    // `zstd --long` writes windows of up to 2 GiB, which the library refuses by default.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  Progress advance(std::string_view input, std::span<char> output) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    return {in.size - in.pos, out.size - out.pos, status == 0,
            ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class Xz final : public Decompressor {
 public:
  ~Xz() override { lzma_end(&stream_); }

 private:
  void start_member() override {
    constexpr std::uint64_t kMemoryLimit = std::uint64_t{1} << 31;  // xz's own limit is 1.5 GiB
    if (lzma_stream_decoder(&stream_, kMemoryLimit, 0) != LZMA_OK) throw std::bad_alloc();
  }

  Progress advance(std::string_view input, std::span<char> output) override {
    point_at(stream_, input, output);
    const lzma_ret status = lzma_code(&stream_, LZMA_RUN);
    const bool sound = status == LZMA_OK || status == LZMA_STREAM_END || status == LZMA_BUF_ERROR;
    return {stream_.avail_in, stream_.avail_out, status == LZMA_STREAM_END,
            sound ? nullptr : "xz data error"};
  }

  lzma_stream stream_{};
};

class Bzip2 final : public Decompressor {
 public:
  ~Bzip2() override { BZ2_bzDecompressEnd(&stream_); }

 private:
  void start_member() override {
    BZ2_bzDecompressEnd(&stream_);
    if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }

  Progress advance(std::string_view input, std::span<char> output) override {
    point_at(stream_, input, output);
    const int status = BZ2_bzDecompress(&stream_);
    return {stream_.avail_in, stream_.avail_out, status == BZ_STREAM_END,
            status < 0 ? "bzip2 data error" : nullptr};
  }

  bz_stream stream_{};
};

template <typename Codec>
std::unique_ptr<Decompressor> make_codec() {
  return std::make_unique<Codec>();
}

struct Compression {
  std::string_view magic;  // ? is any byte but LF
  std::unique_ptr<Decompressor> (*make)();

  // As far as both go.
  bool agrees_with(std::string_view head) const {
    const auto fits = [](char wanted, char byte) {
      return wanted == '?' ? byte != '\n' : wanted == byte;
    };
    return std::ranges::equal(magic.substr(0, head.size()), head.substr(0, magic.size()), fits);
  }
};

constexpr Compression kCompressions[] = {
    {"\x1F\x8B", make_codec<Gzip>},          {"\x28\xB5\x2F\xFD", make_codec<Zstd>},
    {"\x50\x2A\x4D\x18", make_codec<Zstd>},  // a skippable frame, which pzstd starts with
    {"\xFD\x37zXZ\0"sv, make_codec<Xz>},     {"BZh?1AY&SY", make_codec<Bzip2>},
    {"BZh?\x17rE8P\x90", make_codec<Bzip2>},  // of an empty file
};

}  // namespace

std::size_t Decompressor::unpack(std::string_view& input, std::span<char> output,
                                 const std::string& name) {
  if (at_member_end_) {
    // Block devices and some archivers pad with zeros, which gzip and xz themselves ignore.
    input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
    if (input.empty()) return 0;
    start_member();
  }
  const Progress progress = advance(input, output);
  if (progress.error != nullptr) {
    throw UserError(fmt::format("{}: the compressed data is damaged ({}); copy the file again",
                                name, progress.error));
  }
  at_member_end_ = progress.member_ended;
  input.remove_prefix(input.size() - progress.input_left);
  return output.size() - progress.output_left;
}

bool is_partial_magic(std::string_view head) {
  return std::ranges::any_of(kCompressions, [&](const Compression& compression) {
    return head.size() < compression.magic.size() && compression.agrees_with(head);
  });
}

std::unique_ptr<Decompressor> make_decompressor(std::string_view head) {
  for (const Compression& compression : kCompressions) {
    if (head.size() >= compression.magic.size() && compression.agrees_with(head)) {
      return compression.make();
    }
  }
  return nullptr;
}

}  // namespace onmt
