// Looks words up in a shortlist, and stores it.
#include "onmt/infer/shortlist.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "onmt/base/error.h"

namespace onmt {
namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void refuse_shortlist() {
  throw UserError(
      "its shortlist does not fit its vocabularies; make another with `onmt shortlist`");
}

void append_array(std::span<const std::int32_t> array, std::string& bytes) {
  const auto count = static_cast<std::int32_t>(array.size());
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(array.data()), array.size_bytes());
}

// Its values must be from 0 to `most`.
std::vector<std::int32_t> pop_array(std::string_view& bytes, std::int64_t most) {
  std::uint32_t count = 0;
  if (bytes.size() < sizeof count) refuse_shortlist();
  std::memcpy(&count, bytes.data(), sizeof count);
  bytes.remove_prefix(sizeof count);
  if (count > bytes.size() / sizeof count) refuse_shortlist();
  std::vector<std::int32_t> array(count);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(array.data()), count * sizeof count));
  if (std::ranges::any_of(array,
                          [most](std::int32_t value) { return value < 0 || value > most; })) {
    refuse_shortlist();
  }
  return array;
}

}  // namespace

Shortlist Shortlist::from_bytes(std::string_view bytes, const TextCodec& codec) {
  const int source_words = codec.vocabulary(Side::kSource).size();
  Shortlist list;
  list.target_words_ = codec.vocabulary(Side::kTarget).size();
  list.tags_.source = pop_array(bytes, source_words - 1);
  for (TokenIds* ids : {&list.tags_.target, &list.common_, &list.words_}) {
    *ids = pop_array(bytes, list.target_words_ - 1);
  }
  list.offsets_ = pop_array(bytes, std::ssize(list.words_));
  if (!bytes.empty() || std::ssize(list.offsets_) != source_words + 1 ||
      !std::ranges::is_sorted(list.offsets_)) {
    refuse_shortlist();
  }
  return list;
}

std::string Shortlist::to_bytes() const {
  std::string bytes;
  for (const TokenIds* array : {&tags_.source, &tags_.target, &common_, &words_, &offsets_}) {
    append_array(*array, bytes);
  }
  return bytes;
}

Sided<TokenIds> Shortlist::tags_of(const TextCodec& codec) {
  return {codec.encode(Side::kSource, ""), codec.encode_target_prefix("")};
}

bool Shortlist::suits(const TextCodec& codec) const {
  return tags_of(codec) == tags_;
}

TokenIds Shortlist::words_for(std::span<const TokenId> source) const {
  constexpr int kBits = 64;
  std::vector<std::uint64_t> wanted(target_words_ / kBits + 1);
  const auto want = [&](TokenId id) { wanted[id / kBits] |= std::uint64_t{1} << (id % kBits); };
  std::ranges::for_each(common_, want);
  for (const TokenId id : source) {
    if (id < 0 || id + 1 >= std::ssize(offsets_) || offsets_[id] == offsets_[id + 1]) return {};
    std::for_each(words_.begin() + offsets_[id], words_.begin() + offsets_[id + 1], want);
  }
  TokenIds ids;
  for (int i = 0; i < std::ssize(wanted); ++i) {
    for (std::uint64_t bits = wanted[i]; bits != 0; bits &= bits - 1) {
      ids.push_back(i * kBits + std::countr_zero(bits));
    }
  }
  return ids;
}

}  // namespace onmt
