// One rank's collective operations.
#include "onmt/comm/communicator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "comm/ranks/message.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

using NamedValues = std::map<std::string, std::string>;

NamedValues to_named_values(const std::string& encoded) {
  const Message fields = decode(encoded);
  NamedValues values;
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) values[fields[i]] = fields[i + 1];
  return values;
}

std::string quoted_value(const NamedValues& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? "not set" : "'" + found->second + "'";
}

}  // namespace

void Communicator::start_scatter_sum(const Span& /*all*/, const Span& /*mine*/) {
  throw InternalError("this communicator cannot divide a sum among its ranks");
}

void Communicator::start_gather(const Span& /*mine*/, const Span& /*all*/) {
  throw InternalError("this communicator cannot gather device memory");
}

void Communicator::sum(std::span<double> values) {
  if (size() == 1 || values.empty()) return;
  std::string mine(values.size_bytes(), '\0');
  std::memcpy(mine.data(), values.data(), mine.size());
  std::ranges::fill(values, 0);
  std::vector<double> theirs(values.size());
  for (const std::string& bytes : all_gather(mine)) {
    require(bytes.size() == mine.size(), "ranks disagree on the size of a sum");
    std::memcpy(theirs.data(), bytes.data(), bytes.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += theirs[i];
  }
}

bool Communicator::any(bool mine) {
  return std::ranges::count(all_gather(mine ? "1" : "0"), "1") > 0;
}

std::string Communicator::broadcast(const std::string& from_rank_zero) {
  return all_gather(rank() == 0 ? from_rank_zero : "").front();
}

void Communicator::barrier() {
  all_gather("");
}

void Communicator::require_same(const std::vector<Fingerprint>& fingerprints) {
  Message fields;
  for (const auto& [name, value] : fingerprints) fields.insert(fields.end(), {name, value});
  const std::vector<std::string> all = all_gather(encode(fields));
  const NamedValues first = to_named_values(all.front());
  for (std::size_t other = 1; other < all.size(); ++other) {
    const NamedValues theirs = to_named_values(all[other]);
    NamedValues either = first;
    either.insert(theirs.begin(), theirs.end());
    for (const auto& [name, value] : either) {
      if (quoted_value(first, name) == quoted_value(theirs, name)) continue;
      throw UserError(fmt::format(
          "rank {} is turned away: {} is {} there and {} on rank 0. Give every process the same "
          "options and data",
          other, name, quoted_value(theirs, name), quoted_value(first, name)));
    }
  }
}

}  // namespace onmt
