// Translated files, which wait in memory for their clients under names that cannot be guessed.
#include "serve/routes/downloads.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "serve/http/message.h"

namespace onmt {
namespace {

constexpr std::size_t kMostDownloads = 1000;

}  // namespace

void Downloads::drop_expired() {
  entries_.remove_if([](const Entry& entry) { return entry.age.seconds() > kDownloadSeconds; });
}

std::string Downloads::add(File file) {
  std::string key = random_token();
  const std::lock_guard lock(mutex_);
  drop_expired();
  std::size_t bytes = file.bytes.size();
  for (const Entry& entry : entries_) bytes += entry.file.bytes.size();
  while (!entries_.empty() && (bytes > most_bytes_ || entries_.size() == kMostDownloads)) {
    const auto fetched = std::ranges::find(entries_, true, &Entry::fetched);
    if (fetched == entries_.end()) {
      throw HttpError(HttpStatus::kTooManyRequests,
                      "Slowdown: too many translated files wait to be downloaded");
    }
    bytes -= fetched->file.bytes.size();
    entries_.erase(fetched);
  }
  entries_.push_back({key, std::move(file)});
  return key;
}

Downloads::File Downloads::fetch(std::string_view key) {
  const std::lock_guard lock(mutex_);
  drop_expired();
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return is_secret(key, entry.key); });
  if (found == entries_.end()) {
    throw HttpError(HttpStatus::kNotFound, "There is no such file, or it has expired");
  }
  found->fetched = true;
  return found->file;
}

std::string random_token() {
  std::random_device bits("/dev/urandom");
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", bits(), bits(), bits(), bits());
}

}  // namespace onmt
