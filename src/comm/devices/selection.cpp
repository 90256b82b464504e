// Reads -gpuid and -gpu_memory, and finds the cards that they name.
#include "comm/devices/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "comm/ranks/message.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

bool is_uuid(const std::string& word) {
  return word.size() > 4 && (word.starts_with("GPU-") || word.starts_with("MIG-"));
}

CardChoice read_gpuid(const Words& words) {
  CardChoice choice{fmt::format("-gpuid {}", fmt::join(words, ","))};
  const auto refusal = [&](const std::string& reason) {
    return UserError(
        fmt::format("{}: {}. {}", choice.spelling, reason, explain_numbering(list_gpus())));
  };
  choice.all = words == Words{"all"};
  if (choice.all || words == Words{"0"}) return choice;
  for (const std::string& word : words) {
    const auto id = parse_count(word);
    if (word.empty()) throw refusal("the list has an empty entry");
    if (id == 0) throw refusal("0 is the CPU and cannot be listed with GPUs");
    if (word == "all") throw refusal("'all' cannot be listed with other ids");
    if (!id && !is_uuid(word)) throw refusal(fmt::format("'{}' is not a GPU id", word));
    const std::string card = id ? std::to_string(*id) : word;
    if (std::ranges::count(choice.cards, card) > 0) throw refusal(word + " is listed twice");
    choice.cards.push_back(card);
  }
  return choice;
}

void check_gpu_ranks(const DeviceOptions& options) {
  const std::vector<int>& ranks = options.gpu_ranks;
  const std::string given =
      fmt::format("-world_size {} -gpu_ranks {}", options.world_size, fmt::join(ranks, " "));
  if (ranks.empty()) {
    throw UserError(fmt::format(
        "-world_size {} needs -gpu_ranks, the ranks of this process. On one machine, list the "
        "cards with -gpuid instead",
        options.world_size));
  }
  if (std::set(ranks.begin(), ranks.end()).size() != ranks.size()) {
    throw UserError(given + ": a rank is listed twice");
  }
  if (std::ranges::max(ranks) >= options.world_size) {
    throw UserError(given +
                    ": ranks count from 0 and must be below -world_size. They do not choose "
                    "cards; -gpuid does");
  }
  if (options.use == DeviceUse::kInference && std::ssize(ranks) != options.world_size) {
    throw UserError(given + ": only training spans processes. List the cards with -gpuid");
  }
}

const GpuCard& find_card(const std::string& word, const CardChoice& choice,
                         const GpuInventory& inventory) {
  const GpuCard* found = nullptr;
  for (const GpuCard& card : inventory.cards) {
    if (!card.uuid.starts_with(word) && std::to_string(card.gpuid) != word) continue;
    if (found != nullptr) {
      throw UserError(fmt::format("{}: several UUIDs begin with {}", choice.spelling, word));
    }
    found = &card;
  }
  if (found == nullptr) {
    throw DeviceError(fmt::format("{}: there is no GPU {}. {}", choice.spelling, word,
                                  explain_numbering(inventory)));
  }
  return *found;
}

}  // namespace

CardChoice read_card_choice(const DeviceOptions& options) {
  const bool has_ranks = options.world_size != 1 || !options.gpu_ranks.empty();
  if (!options.gpuid.empty()) return read_gpuid(options.gpuid);
  if (options.gpu >= 0) {
    return {fmt::format("-gpu {}", options.gpu), false, {std::to_string(options.gpu + 1)}};
  }
  if (!has_ranks) return {};
  check_gpu_ranks(options);
  CardChoice choice{fmt::format("-gpu_ranks {}", fmt::join(options.gpu_ranks, " "))};
  for (std::size_t id = 1; id <= options.gpu_ranks.size(); ++id) {
    choice.cards.push_back(std::to_string(id));
  }
  return choice;
}

std::vector<GpuCard> find_cards(const CardChoice& choice, const GpuInventory& inventory) {
  if (!inventory.problem.empty()) {
    throw DeviceError(
        fmt::format("{}: no GPU can be used: {}", choice.spelling, inventory.problem));
  }
  if (choice.all) return inventory.cards;
  std::vector<GpuCard> cards;
  for (const std::string& word : choice.cards) {
    const GpuCard& card = find_card(word, choice, inventory);
    if (std::ranges::count(cards, card.gpuid, &GpuCard::gpuid) > 0) {
      throw UserError(fmt::format("{}: GPU {} is listed twice", choice.spelling, card.gpuid));
    }
    cards.push_back(card);
  }
  return cards;
}

std::string explain_numbering(const GpuInventory& inventory) {
  Words ids;
  for (const GpuCard& card : inventory.cards) ids.push_back(std::to_string(card.gpuid));
  return fmt::format("-gpuid counts from 1: -gpuid 1 is {}, and 0 is the CPU. Valid ids here: {}",
                     std::getenv("CUDA_VISIBLE_DEVICES") != nullptr
                         ? "the first card in CUDA_VISIBLE_DEVICES"
                         : "nvidia-smi's GPU 0",
                     ids.empty() ? "only 0" : fmt::format("{}", fmt::join(ids, ", ")));
}

MemoryLimit MemoryLimit::parse(const std::string& text) {
  if (text.empty()) return {};
  double number = 0;
  const char* end = text.data() + text.size();
  std::string unit(std::from_chars(text.data(), end, number).ptr, end);
  for (char& letter : unit) letter = static_cast<char>(std::toupper(letter & 0xFF));
  if (number > 0 && number <= 1 && unit.empty()) return {number, 0};
  int shift = 0;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    shift += 10;
    const double bytes = std::ldexp(number, shift);
    const bool matches = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (matches && bytes >= 1 && bytes < 1e18) return {0, static_cast<std::size_t>(bytes)};
  }
  throw UserError(fmt::format(
      "-gpu_memory must be a share of the card up to 1 (0.25) or a size (6G, 512M), not '{}'",
      text));
}

std::size_t MemoryLimit::on(const GpuCard& card) const {
  if (share == 0) return bytes;
  return static_cast<std::size_t>(std::ceil(share * static_cast<double>(card.total_bytes)));
}

}  // namespace onmt
