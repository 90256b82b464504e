// Streams the unpacked bytes of a file or pipe.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace onmt {

// The bytes of a file, a pipe or stdin, for LineReader and for parsers that decode text themselves.
// gzip, zstd, xz and bzip2 are recognised by their first bytes and unpacked. Reading throws
// UserError, naming the file, if that data is damaged or the file is an archive such as tar or zip.
class ByteStream {
 public:
  // "-" is stdin. Throws UserError if `path` cannot be opened. Reads nothing yet.
  explicit ByteStream(const std::string& path);
  // Reads `bytes`, which must outlive this, as if they were the file `name`.
  ByteStream(const std::string& name, std::string_view bytes);
  ~ByteStream();
  ByteStream(ByteStream&&) noexcept;
  ByteStream& operator=(ByteStream&&) noexcept;

  // Like read(2): waits for at least one byte, and returns 0 only at the end.
  std::size_t read(std::span<char> buffer);

  // The next piece, valid until the next call. It may be empty, because this waits for a writer at
  // most once. The first bytes come as one piece: up to the first LF at least, or 512 of them.
  std::string_view read_piece();
  // Whether `read_piece` would not wait, after at most `wait_ms`.
  bool ready(int wait_ms = 0) const;
  // Whether the last piece has been given.
  bool ended() const;

  // The path, or "stdin".
  const std::string& name() const;
  // A regular file, which can be read a second time.
  bool is_regular_file() const;
  // Known once a byte has been given.
  bool is_compressed() const;
  // The share of a regular file consumed so far, in [0, 1]; negative for a pipe.
  double progress() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// `path` without a last extension of .gz, .zst, .xz or .bz2, for choosing a format by its name.
std::string_view without_compression_extension(std::string_view path);

}  // namespace onmt
